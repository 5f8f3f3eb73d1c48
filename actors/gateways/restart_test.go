package gateways_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/actors/gateways/gatewaytest"
	"headgate/actors/steps"
	"headgate/protocol"
)

// sessionized is the gateway with a step that holds events for a second, and one that reads metadata.
func (l *list) sessionized() gatewaytest.Setup {
	s := l.setup()
	s.Steps, s.Spec.Meta = steps.Builtin(), map[string]string{"region": "eu"}
	s.Spec.Steps = []protocol.StepSpec{
		{"sessionize": protocol.Options(`{"key":"data.k","time":"data.t","timeout":"30m","lateness":"1s"}`)},
		{"render": protocol.Options(`{"path":"data","template":"{{ metadata.meta.region }} {{ data.t }}"}`)},
	}
	return s
}

func TestEventsReleasedAtTheEndSeeTheMetadata(t *testing.T) {
	bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
		(&list{items: []string{`{"k":1,"t":5}`}}).sessionized().Start(t, engine).AwaitState("finished")
		require.Equal(t, []string{`"eu 5"`}, texts(engine.Events()))
	})
}

func TestASlowResumeIsNotSilence(t *testing.T) {
	bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
		items := []string{`{"k":1,"t":500}`, `{"k":1,"t":100}`}
		running := (&list{items: items[:1], follow: true}).sessionized().Start(t, engine)
		synctest.Wait()
		running.Stop()
		slow := func(int) error { <-time.After(5 * time.Second); return nil }
		running = (&list{items: items, before: slow}).sessionized().Start(t, engine)
		pass(10 * time.Second)
		running.AwaitState("finished")
		require.Equal(t, []string{`"eu 100"`, `"eu 500"`}, texts(engine.Events()))
	})
}

func TestADeadLetterIsCountedThoughItsCommitWasNeverHeardOf(t *testing.T) {
	bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
		engine.Intercept(func(_ *protocol.Request, commit func() *protocol.Report) *protocol.Report {
			commit()
			engine.Intercept(nil)
			return &protocol.Report{Outcome: protocol.Unknown}
		})
		running := (&list{items: []string{"{"}}).setup().Start(t, engine)
		require.EqualValues(t, 1, running.AwaitState("finished").DeadLetters)
		require.EqualValues(t, 1, running.DeadLetters())
	})
}
