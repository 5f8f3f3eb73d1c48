package amqp_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/actors/gateways"
	"headgate/actors/gateways/amqp"
	"headgate/actors/gateways/gatewaytest"
	"headgate/protocol"
	"headgate/tests/rig"
)

func TestWrongOptions(t *testing.T) {
	for options, want := range map[string]string{
		`{"url":"tcp://u:hunter2@h:1","queue":"q"}`:            "gateways[0].url: expected amqp://",
		`{"url":"amqp://h"}`:                                   "gateways[0].queue: set either",
		`{"url":"amqp://h","queue":"q","topic":"t"}`:           "gateways[0].queue: set either",
		`{"url":"amqp://h","queue":"q","subscription":"s"}`:    "gateways[0].subscription:",
		`{"url":"amqp://h","queue":"q","prefetch":0}`:          "gateways[0].prefetch:",
		`{"url":"amqp://h","queue":"q","password":"hunter2"}`:  "gateways[0].username:",
		`{"url":"amqp://h","queue":"q","tls":{"ca_file":"x"}}`: "gateways[0].tls:",
	} {
		_, err := gateways.New(gatewaytest.Setup{Kind: amqp.New, Options: options}.Config(nil))
		require.ErrorContains(t, err, want, options)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestActiveMQ(t *testing.T) {
	broker := rig.ActiveMQ(t)
	setup := func(options string, args ...any) gatewaytest.Setup {
		return gatewaytest.Setup{Kind: amqp.New, Options: fmt.Sprintf(`{"url":%q,%s}`, broker.URL, fmt.Sprintf(options, args...))}
	}
	source := func(t *testing.T, setup gatewaytest.Setup, destination string) gatewaytest.Source {
		return gatewaytest.Source{
			Setup: setup,
			Append: func(rows []gatewaytest.Row) {
				messages := make([]rig.JMSMessage, len(rows))
				for i, row := range rows {
					if messages[i].Text = string(row.JSON()); i%2 == 0 {
						messages[i].Bytes = row.JSON()
					}
				}
				broker.Send(t, destination, messages...)
			},
			AppendBad: func() { broker.Send(t, destination, rig.JMSMessage{Map: map[string]string{"a": "b"}}) },
		}
	}

	t.Run("queue", func(t *testing.T) {
		gatewaytest.Run(t, func(t *testing.T) gatewaytest.Source {
			name := rand.Text()
			return source(t, setup(`"queue":%q`, name), name)
		})
	})

	t.Run("durable subscription", func(t *testing.T) {
		gatewaytest.Run(t, func(t *testing.T) gatewaytest.Source {
			name := rand.Text()
			s := source(t, setup(`"topic":%q,"client_id":%[1]q`, name), "topic://"+name)
			// A topic keeps nothing until the subscription exists, which it does by the first emit.
			gateway, err := amqp.New(protocol.Env{}, s.Config(nil).Specs[0])
			require.NoError(t, err)
			require.ErrorIs(t, gateway.Run(t.Context(), nil, func(protocol.Pull) error { return io.EOF }), io.EOF)
			return s
		})
	})

	t.Run("properties become headers, and the group the key", func(t *testing.T) {
		broker.Send(t, "properties",
			rig.JMSMessage{Text: `{"n":0}`, Properties: map[string]any{"region": "us"}},
			rig.JMSMessage{Text: `{"é":1}`, Properties: map[string]any{"region": "eu", "tries": 3, "JMSXGroupID": "k"}})
		var engine gatewaytest.Engine
		event := setup(`"queue":"properties","selector":"region = 'eu'"`).Start(t, &engine).AwaitEvents(1)[0]
		require.JSONEq(t, `{"é":1}`, string(event.Data))
		require.Equal(t, "k", string(event.Key))
		require.Equal(t, []protocol.Header{{Name: "region", Value: "eu"}, {Name: "tries", Value: "3"}}, event.Headers)
		require.True(t, event.HasTime)
	})

	t.Run("a message stays with the broker until it is committed", func(t *testing.T) {
		broker.Send(t, "held", rig.JMSMessage{Text: "{}"})
		var engine gatewaytest.Engine
		engine.Intercept(func(*protocol.Request, func() *protocol.Report) *protocol.Report {
			return &protocol.Report{Outcome: protocol.Ignored}
		})
		running := setup(`"queue":"held"`).Start(t, &engine)
		running.AwaitState("paused")
		running.Stop()
		require.Len(t, broker.Browse(t, "held"), 1)

		engine.Intercept(nil)
		running = setup(`"queue":"held"`).Start(t, &engine)
		running.Await("the queue to empty", func() bool { return len(engine.Events()) == 1 && len(broker.Browse(t, "held")) == 0 })
	})

	t.Run("it reconnects after an outage", func(t *testing.T) {
		var engine gatewaytest.Engine
		running := setup(`"queue":"outage"`).Start(t, &engine)
		// A connection that is still being made may outlive its listener.
		broker.Send(t, "outage", rig.JMSMessage{Text: "1"})
		running.Await("a connection", func() bool { return len(engine.Events()) == 1 && len(broker.Browse(t, "outage")) == 0 })
		restore := broker.Outage(t)
		require.NotEmpty(t, running.AwaitState("paused").LastError)
		broker.Send(t, "outage", rig.JMSMessage{Text: "{}"})
		restore()
		running.AwaitEvents(2)
		running.AwaitState("running")
	})

	t.Run("a probe tests the password", func(t *testing.T) {
		for password, problems := range map[string]int{rig.JMSPassword: 0, "wrong": 1} {
			set, err := gateways.New(setup(`"queue":"q","username":%q,"password":%q`, rig.JMSUser, password).Config(nil))
			require.NoError(t, err)
			require.Len(t, set.Probe(t.Context()), problems)
		}
	})
}
