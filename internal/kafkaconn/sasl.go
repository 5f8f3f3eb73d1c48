package kafkaconn

import (
	"errors"
	"strings"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"

	"headgate/protocol"
)

// SASL is the `sasl` entry of a config.
type SASL struct {
	Mechanism string `json:"mechanism"` // PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, in any letter case
	Username  string `json:"username"`
	Password  string `json:"password"`
}

func (s *SASL) apply(c *sarama.Config) error {
	if s == nil {
		return nil
	}
	sasl := &c.Net.SASL
	sasl.Enable, sasl.User, sasl.Password = true, s.Username, s.Password
	sasl.Mechanism = sarama.SASLMechanism(strings.ToUpper(s.Mechanism))
	var errs []error
	switch sasl.Mechanism {
	case sarama.SASLTypePlaintext:
	case sarama.SASLTypeSCRAMSHA256:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA256} }
	case sarama.SASLTypeSCRAMSHA512:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA512} }
	default:
		errs = append(errs, protocol.OptionError("sasl.mechanism", "%q is not one of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512", s.Mechanism))
	}
	if s.Username == "" {
		errs = append(errs, protocol.OptionError("sasl.username", "is needed"))
	}
	if s.Password == "" {
		errs = append(errs, protocol.OptionError("sasl.password", "is needed"))
	}
	return errors.Join(errs...)
}

// scramClient is one SCRAM exchange, in the shape that sarama asks for.
type scramClient struct {
	*scram.ClientConversation

	hash scram.HashGeneratorFcn
}

// Begin takes the credentials as they are, since Kafka does not apply SASLprep to them.
func (s *scramClient) Begin(user, password, authzID string) error {
	client, err := s.hash.NewClientUnprepped(user, password, authzID)
	if err != nil {
		return err
	}
	s.ClientConversation = client.NewConversation()
	return nil
}
