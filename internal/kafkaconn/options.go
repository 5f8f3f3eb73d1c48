// Package kafkaconn turns the connection settings that every Kafka client in Headgate shares
// into a sarama config with safe defaults.
package kafkaconn

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"

	"headgate/internal/tlsconf"
	"headgate/protocol"
)

// Options says how to reach a cluster. Embed it in a kind's own options.
type Options struct {
	Brokers  []string        `json:"brokers"`
	TLS      *tlsconf.Client `json:"tls,omitempty"`
	SASL     *SASL           `json:"sasl,omitempty"`
	ClientID string          `json:"client_id,omitempty"` // "headgate" unless set
	// Version is the newest protocol to speak, "2.8.0" unless set. Newer brokers need no change.
	Version string `json:"version,omitempty"`
}

// Sarama would sample every request into histograms that nothing reads.
func init() { metrics.UseNilMetrics = true } //nolint:gochecknoinits // a global, which is read without a lock once any client runs

// Config checks the options and returns a new config. Its producers are idempotent and wait for
// all in-sync replicas; its consumers read committed records from the oldest on, and report
// errors on their channel; nothing creates a topic by asking about it.
func (o Options) Config(env protocol.Env) (*sarama.Config, error) {
	c := sarama.NewConfig()
	c.ClientID = cmp.Or(o.ClientID, "headgate")
	c.Net.DialTimeout = 5 * time.Second
	c.Net.ReadTimeout = 15 * time.Second
	c.Net.WriteTimeout = 15 * time.Second
	c.Net.MaxOpenRequests = 1
	c.Admin.Timeout = 10 * time.Second
	c.Metadata.AllowAutoTopicCreation = false
	c.Metadata.Full = false
	c.Metadata.Timeout = 10 * time.Second
	c.Producer.RequiredAcks = sarama.WaitForAll
	c.Producer.Idempotent = true
	c.Producer.Partitioner = sarama.NewMurmur2Partitioner
	c.Producer.Return.Successes = true
	c.Consumer.IsolationLevel = sarama.ReadCommitted
	c.Consumer.Offsets.Initial = sarama.OffsetOldest
	c.Consumer.Return.Errors = true

	var tlsErr error
	c.Net.TLS.Config, tlsErr = o.TLS.Load(env)
	c.Net.TLS.Enable = o.TLS != nil
	if err := errors.Join(o.checkBrokers(), tlsErr, o.SASL.apply(c), o.applyVersion(c)); err != nil {
		return nil, err
	}
	return c, c.Validate()
}

func (o Options) checkBrokers() error {
	if len(o.Brokers) == 0 {
		return protocol.OptionError("brokers", "needs at least one address, such as localhost:9092")
	}
	var errs []error
	for i, addr := range o.Brokers {
		host, port, _ := net.SplitHostPort(addr) // an error leaves both empty
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" {
			errs = append(errs, protocol.OptionError(fmt.Sprintf("brokers[%d]", i), "%q is not a host and port, such as localhost:9092", addr))
		}
	}
	return errors.Join(errs...)
}

func (o Options) applyVersion(c *sarama.Config) (err error) {
	c.Version, err = sarama.ParseKafkaVersion(cmp.Or(o.Version, "2.8.0"))
	if err != nil || !c.Version.IsAtLeast(sarama.V2_4_0_0) {
		return protocol.OptionError("version", "%q is not a Kafka version from 2.4.0 on", o.Version)
	}
	return nil
}
