package kafkaconn

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"headgate/internal/tlsconf"
	"headgate/protocol"
)

func TestDefaultsLoseNothing(t *testing.T) {
	config, err := Options{Brokers: []string{"localhost:9092", "[::1]:9092"}}.Config(protocol.Env{})
	require.NoError(t, err)
	require.Equal(t, sarama.WaitForAll, config.Producer.RequiredAcks)
	require.Equal(t, sarama.OffsetOldest, config.Consumer.Offsets.Initial)
	require.False(t, config.Metadata.AllowAutoTopicCreation)
	require.False(t, config.Net.TLS.Enable)
}

func TestEveryWrongOptionIsNamed(t *testing.T) {
	_, err := Options{
		Brokers: []string{"localhost:9092", "localhost", ":9092", "localhost:99999", "kafka://localhost:9092"},
		TLS:     &tlsconf.Client{CertFile: "cert.pem"},
		SASL:    &SASL{Mechanism: "GSSAPI", Password: "hunter2"},
		Version: "1.0.0",
	}.Config(protocol.Env{})
	for _, path := range []string{"brokers[1]", "brokers[2]", "brokers[3]", "brokers[4]", "tls.key_file", "sasl.mechanism", "sasl.username", "version"} {
		require.ErrorContains(t, err, path+": ")
	}
	require.NotContains(t, err.Error(), "brokers[0]")
	require.NotContains(t, err.Error(), "hunter2")

	_, err = Options{}.Config(protocol.Env{})
	require.ErrorContains(t, err, "brokers: ")
}
