package amqp_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/rig"
	"headgate/transports/amqp"
	"headgate/transports/transporttest"
)

func TestActiveMQ(t *testing.T) {
	broker := rig.ActiveMQ(t)
	for _, as := range []string{"json", "bytes"} {
		t.Run("Avro as "+as, func(t *testing.T) {
			transporttest.Run(t, transporttest.Subject{
				New: func(env protocol.Env) (protocol.Transport, error) {
					return amqp.New(env, fmt.Appendf(nil, `{"url":%q,"avro_as":%q}`, broker.URL, as))
				},
				Read:   func(t *testing.T, queue string) []protocol.Stored { return browse(t, broker, queue) },
				Outage: func(t *testing.T) func() { return broker.Outage(t) },
			})
		})
	}

	t.Run("a full queue pauses, and only what it accepted is written", func(t *testing.T) {
		transport, err := amqp.New(protocol.Env{}, fmt.Appendf(nil, `{"url":%q}`, broker.URL))
		require.NoError(t, err)
		sink := transport.Open("small.full")
		defer sink.Close()
		round := &protocol.Round{Results: make([]protocol.Result, 40)}
		for i := range round.Results {
			round.Records = append(round.Records, protocol.Record{
				Origin: &protocol.Origin{Format: protocol.Text}, ID: protocol.ID{}.Child(i), Key: []byte("k"), Value: fmt.Appendf(nil, "%8000d", i),
			})
		}
		require.ErrorContains(t, sink.Send(t.Context(), round), "small.full")
		held := len(broker.Browse(t, "small.full"))
		require.Positive(t, held)
		for i, result := range round.Results {
			want := protocol.Undecided
			if i < held {
				want = protocol.Written
			}
			require.Equal(t, want, result.Fate, "record %d", i)
		}
	})

	t.Run("what was accepted before a stall is written", func(t *testing.T) { acceptedBeforeAStall(t, broker) })

	t.Run("a wrong password is an outage, and blames no record", func(t *testing.T) {
		transport, err := amqp.New(protocol.Env{}, fmt.Appendf(nil, `{"url":%q,"username":%q,"password":"wrong"}`, broker.URL, rig.JMSUser))
		require.NoError(t, err)
		_, _, err = transport.Open("denied").Plan(t.Context(), nil)
		require.ErrorContains(t, err, "SASL")
		require.NotContains(t, err.Error(), "wrong")
	})
}

// browse returns what a JMS consumer would get.
func browse(t *testing.T, broker *rig.JMSBroker, queue string) (records []protocol.Stored) {
	for _, message := range broker.Browse(t, queue) {
		require.True(t, message.Persistent)
		record := protocol.Stored{Value: append(message.Bytes, message.Text...)}
		for name, value := range message.Properties {
			if name == "headgate-key" {
				record.Key = fmt.Append(nil, value)
			} else {
				record.Headers = append(record.Headers, protocol.Header{Name: name, Value: fmt.Sprint(value)})
			}
		}
		records = append(records, record)
	}
	return records
}

func TestWrongOptions(t *testing.T) {
	_, err := amqp.New(protocol.Env{}, []byte(`{"type":"exchange","avro_as":"xml"}`))
	var paths []string
	for _, cause := range protocol.Causes(err) {
		p, _ := errors.AsType[*protocol.Problem](cause)
		paths = append(paths, p.Path)
	}
	require.Equal(t, []string{"url", "type", "avro_as"}, paths)
}

func TestAMissingCertificateIsAFaultOfTheConfig(t *testing.T) {
	_, err := amqp.New(protocol.Env{Dir: t.TempDir()}, []byte(`{"url":"amqps://localhost","tls":{"ca_file":"absent.pem"}}`))
	require.Equal(t, "tls.ca_file", protocol.AsProblem(err, "").Path)
}

func TestCheckRefusesAKeyThatIsNotText(t *testing.T) {
	transport, err := amqp.New(protocol.Env{}, []byte(`{"url":"amqp://localhost"}`))
	require.NoError(t, err)
	origin := &protocol.Origin{}
	problems, err := transport.Check(t.Context(), "q", []protocol.Record{{Origin: origin}, {Origin: origin, Index: 7, Key: []byte{0xff}}})
	require.NoError(t, err)
	require.Len(t, problems, 1)
	require.Equal(t, 7, *problems[0].Record)
}
