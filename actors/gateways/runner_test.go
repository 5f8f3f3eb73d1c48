package gateways_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/actors/gateways"
	"headgate/actors/gateways/gatewaytest"
	"headgate/protocol"
)

// list is a source of texts, one a pull, which reuses its buffer as a source may.
type list struct {
	items  []string
	follow bool
	shared bool
	before func(i int) error
}

func (l *list) Shared() bool { return l.shared }

func (l *list) Run(ctx context.Context, position []byte, emit func(protocol.Pull) error) error {
	next, _ := strconv.Atoi(string(position))
	var buf []byte
	for i := next; i < len(l.items); i++ {
		if l.before != nil {
			if err := l.before(i); err != nil {
				return err
			}
		}
		buf = append(buf[:0], l.items[i]...)
		version := strconv.Itoa(i + 1)
		if err := emit(protocol.Pull{Events: []protocol.Event{{Data: buf}}, Position: []byte(version), Version: version}); err != nil {
			return err
		}
	}
	if l.follow {
		<-ctx.Done()
	}
	return nil // even when stopped, which must not count as the end
}

func (l *list) setup() gatewaytest.Setup {
	return gatewaytest.Setup{Kind: func(protocol.Env, protocol.GatewaySpec) (protocol.Gateway, error) { return l, nil }}
}

// summed is the gateway with a step that holds back numbers, and releases their sum after a
// minute's quiet or at the end.
func (l *list) summed() gatewaytest.Setup {
	s := l.setup()
	s.Spec.Steps = []protocol.StepSpec{{"sum": nil}}
	s.Steps = map[string]protocol.StepKind{"sum": func(protocol.Env, protocol.Options) (protocol.Step, error) { return &sum{}, nil }}
	return s
}

type sum struct{ total, saved int }

func (s *sum) Apply(_ context.Context, out, events []protocol.Event) ([]protocol.Event, error) {
	for _, e := range events {
		n, _ := strconv.Atoi(string(e.Data))
		s.total += n
	}
	return out, nil
}

func (s *sum) Restore(state protocol.State) error {
	*s = sum{}
	return state.Scan(nil, nil, func(_, value []byte) bool {
		n, _ := strconv.Atoi(string(value))
		s.total, s.saved = s.total+n, s.saved+n
		return true
	})
}

func (s *sum) Flush(out []protocol.Event, idle time.Duration, last bool) ([]protocol.Event, bool, error) {
	if s.total > 0 && (last || idle > time.Minute) {
		out, s.total = append(out, protocol.Event{Data: fmt.Append(nil, s.total)}), 0
	}
	return out, false, nil
}

func (s *sum) Changes() []protocol.StateWrite {
	if s.total == s.saved {
		return nil
	}
	s.saved = s.total
	return []protocol.StateWrite{{Key: []byte("total"), Value: fmt.Append(nil, s.total)}}
}

func texts(events []protocol.Event) (data []string) {
	for _, e := range events {
		data = append(data, string(e.Data))
	}
	return data
}

// bubble runs a test on a fake clock.
func bubble(t *testing.T, test func(*testing.T, *gatewaytest.Engine)) {
	synctest.Test(t, func(t *testing.T) { test(t, &gatewaytest.Engine{}) })
}

func pass(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

func TestRequestsCarryTheSpec(t *testing.T) {
	bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
		var got protocol.Metadata
		engine.Intercept(func(request *protocol.Request, commit func() *protocol.Report) *protocol.Report {
			got = request.Metadata
			return commit()
		})
		setup := (&list{items: []string{`{"type":"add","data":{"id":1}}`, `{"type":"skip"}`, `{"type":"delete","id":1}`, `{"type":"merge"}`}}).setup()
		setup.Spec = protocol.GatewaySpec{Name: "g", Stream: "s", Envelope: protocol.DataEvent, Meta: map[string]string{"Region": "eu"}}
		status := setup.Start(t, engine).AwaitState("finished")
		require.Equal(t, protocol.Metadata{
			Stream: "s", Ack: protocol.Persisted, OnInvalid: protocol.Skip, Principal: "gateway:g",
			KeyPaths: []string{"id"}, Meta: []protocol.Header{{Name: "region", Value: "eu"}},
		}, got)
		require.Equal(t, []string{`{"id":1}`, `{"id":1}`}, texts(engine.Events()))
		require.Equal(t, protocol.Delete, engine.Events()[1].Op)
		require.Equal(t, protocol.GatewayStatus{Name: "g", Kind: "test", Stream: "s", State: "finished", Version: "4", Events: 4, DeadLetters: 1}, status)
	})
}

func TestEveryFateOfEveryCommitCountsEachEventOnce(t *testing.T) {
	for _, fate := range []struct {
		outcome   protocol.Outcome
		committed bool
	}{{protocol.Ignored, false}, {protocol.Invalid, false}, {protocol.NotProduced, false}, {protocol.Unknown, false}, {protocol.Unknown, true}} {
		for failing := range 4 {
			bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
				calls := 0
				engine.Intercept(func(_ *protocol.Request, commit func() *protocol.Report) *protocol.Report {
					if calls++; calls-1 != failing {
						return commit()
					}
					if fate.committed {
						commit()
					}
					return &protocol.Report{Outcome: fate.outcome}
				})
				status := (&list{items: []string{"1", "10", "100"}}).summed().Start(t, engine).AwaitState("finished")
				require.Equal(t, []string{"111"}, texts(engine.Events()), "%+v at commit %d", fate, failing)
				require.EqualValues(t, 3, status.Events)
			})
		}
	}
}

func TestADoubtfulCommitThatLandsLateIsNotRepeated(t *testing.T) {
	bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
		var late func() *protocol.Report
		engine.Intercept(func(_ *protocol.Request, commit func() *protocol.Report) *protocol.Report {
			if late == nil {
				late = commit
				return &protocol.Report{Outcome: protocol.Unknown}
			}
			late()
			engine.Intercept(nil)
			return commit()
		})
		(&list{items: []string{"1", "2"}}).setup().Start(t, engine).AwaitState("finished")
		require.Equal(t, []string{"1", "2"}, texts(engine.Events()))
	})
}

func TestAShutdownIsNoLastEvent(t *testing.T) {
	bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
		running := (&list{items: []string{"1", "2"}, follow: true}).summed().Start(t, engine)
		synctest.Wait()
		running.Stop()
		require.Empty(t, engine.Events())
		require.Equal(t, "running", running.Status().State)

		<-(&list{items: []string{"1", "2", "4"}}).summed().Start(t, engine).Finished()
		require.Equal(t, []string{"7"}, texts(engine.Events()))
	})
}

func TestQuietFlushesStepsAndAPauseIsNotQuiet(t *testing.T) {
	bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
		running := (&list{items: []string{"1", "2"}, follow: true}).summed().Start(t, engine)
		synctest.Wait()
		require.NoError(t, running.Pause("test"))
		pass(5 * time.Minute)
		require.NoError(t, running.Resume("test"))
		pass(50 * time.Second)
		require.Empty(t, engine.Events())
		pass(20 * time.Second)
		require.Equal(t, []string{"3"}, texts(engine.Events()))
	})
}

func TestPauseAndResume(t *testing.T) {
	bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
		gate := make(chan struct{})
		running := (&list{items: []string{"1"}, before: func(int) error { <-gate; return nil }}).setup().Start(t, engine)
		require.NoError(t, running.Pause("test"))
		close(gate)
		pass(time.Hour)
		require.Equal(t, "paused", running.Status().State)
		require.Empty(t, engine.Events())
		require.NoError(t, running.Resume("test"))
		<-running.Finished()
		require.Len(t, engine.Events(), 1)
		require.Equal(t, protocol.CodeNotFound, protocol.AsProblem(running.Pause("other"), "").Code)
	})
}

func TestASourceThatFailsOrPanicsIsRunAgain(t *testing.T) {
	for want, fail := range map[string]func() error{
		"no route":                              func() error { return errors.New("no route") },
		"panic: the server's log has the stack": func() error { panic("a secret payload") },
	} {
		bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
			var mended atomic.Bool
			var attempts atomic.Int32
			source := &list{items: []string{"1", "2"}, before: func(i int) error {
				if i == 0 || mended.Load() {
					return nil
				}
				attempts.Add(1)
				return fail()
			}}
			running := source.setup().Start(t, engine)
			pass(30 * time.Second)
			require.Equal(t, "paused", running.Status().State)
			require.Equal(t, want, running.Status().LastError)
			require.Less(t, attempts.Load(), int32(25), "attempts back off")
			mended.Store(true)
			require.Empty(t, running.AwaitState("finished").LastError)
			require.Equal(t, []string{"1", "2"}, texts(engine.Events()))
		})
	}
}

func TestARetainedRequestKeepsItsBytes(t *testing.T) {
	bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
		var retained [][]protocol.Event
		engine.Intercept(func(request *protocol.Request, commit func() *protocol.Report) *protocol.Report {
			request.Retained, retained = true, append(retained, request.Events)
			return commit()
		})
		<-(&list{items: []string{"1", "2", "3"}}).setup().Start(t, engine).Finished()
		require.Equal(t, []string{"1", "2", "3"}, texts(slices.Concat(retained...)))
	})
}

// slowDelivery is an engine whose destinations take an hour.
type slowDelivery struct{ *gatewaytest.Engine }

func (slowDelivery) Flush(ctx context.Context) error {
	select {
	case <-time.After(time.Hour):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func TestFinishedWaitsForDelivery(t *testing.T) {
	bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
		config := (&list{items: []string{"1"}}).setup().Config(engine)
		config.Engine = slowDelivery{engine}
		set, err := gateways.New(config)
		require.NoError(t, err)
		go set.Run(t.Context())
		began := time.Now()
		<-set.Finished()
		require.Equal(t, time.Hour, time.Since(began))
	})
}

func TestDeadLettersCountUntilAFinishHasAnsweredForThem(t *testing.T) {
	bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
		running := (&list{items: []string{"{"}, follow: true}).setup().Start(t, engine)
		synctest.Wait()
		running.Stop()
		for _, want := range []int64{1, 0} {
			running = (&list{items: []string{"{", "2"}}).setup().Start(t, engine)
			require.EqualValues(t, 1, running.AwaitState("finished").DeadLetters)
			require.Equal(t, want, running.DeadLetters())
		}
	})
}

func TestGatewaysAndKindsKeepTheirOwnState(t *testing.T) {
	bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
		for _, spec := range [][2]string{{"a", "x"}, {"ab", "x"}, {"a", "y"}, {"a", "y"}} {
			setup := (&list{items: []string{"1"}}).summed()
			setup.Spec.Name, setup.Spec.Kind = spec[0], spec[1]
			<-setup.Start(t, engine).Finished()
		}
		require.Equal(t, []string{"1", "1", "1"}, texts(engine.Events()))
	})
}

func TestAPinnedGatewayRunsOnItsNodeOnly(t *testing.T) {
	bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
		setup := (&list{items: []string{"1"}}).setup()
		setup.Spec.Node, setup.Env.Node = "a", "b"
		running := setup.Start(t, engine)
		<-running.Finished()
		require.Empty(t, running.Statuses())
		require.Empty(t, engine.Events())
		require.ErrorContains(t, running.Pause("test"), `runs on the node "a"`)

		setup.Env.Node = "a"
		require.Equal(t, "a", setup.Start(t, engine).AwaitState("finished").Node)
		require.Len(t, engine.Events(), 1)
	})
}

func TestEveryWrongSpecIsReported(t *testing.T) {
	config := (&list{}).summed().Config(nil)
	config.Kinds["shared"] = (&list{shared: true}).setup().Kind
	config.Clustered = true
	config.Specs = []protocol.GatewaySpec{
		{Name: "a", Kind: "test", Stream: "s", Node: "n"},
		{Name: "a", Kind: "test", Stream: "s"},
		{Name: "b/c", Kind: "ftp"},
		{Name: "d", Kind: "shared", Stream: "s", Steps: []protocol.StepSpec{{"sum": nil}}},
		{Name: "e", Kind: "shared", Stream: "s", Steps: []protocol.StepSpec{{"nope": nil}}},
	}
	_, err := gateways.New(config)
	var paths []string
	for _, cause := range protocol.Causes(err) {
		paths = append(paths, protocol.AsProblem(cause, "").Path)
	}
	require.Equal(t, []string{
		"gateways[1].node", "gateways[1].name", "gateways[2].name", "gateways[2].stream", "gateways[2].kind",
		"gateways[3].steps", "gateways[4].steps[0]",
	}, paths)
}

func TestAGatewayWaitsForDeliveryButNotForAStuckDestination(t *testing.T) {
	bubble(t, func(t *testing.T, engine *gatewaytest.Engine) {
		engine.Intercept(func(*protocol.Request, func() *protocol.Report) *protocol.Report {
			return &protocol.Report{Outcome: protocol.Produced}
		})
		config := (&list{items: slices.Repeat([]string{strings.Repeat("1", 1<<20)}, 40)}).setup().Config(engine)
		config.Engine = slowDelivery{engine}
		set, err := gateways.New(config)
		require.NoError(t, err)
		go set.Run(t.Context())
		synctest.Wait()
		require.EqualValues(t, 3, set.Statuses()[0].Events)
		pass(time.Second)
		require.EqualValues(t, 40, set.Statuses()[0].Events)
	})
}
