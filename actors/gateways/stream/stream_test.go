package stream_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/actors/gateways"
	"headgate/actors/gateways/gatewaytest"
	"headgate/actors/gateways/stream"
	"headgate/protocol"
)

// log is a stream of two partitions, whatever its name.
type log struct {
	mu      sync.Mutex
	records []protocol.Stored
	next    [2]int64
}

func (l *log) add(partition int32, values ...string) *log {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, value := range values {
		l.records = append(l.records, protocol.Stored{
			Partition: partition, Offset: l.next[partition], Time: 1, Key: []byte("k"), Value: []byte(value),
			Headers: []protocol.Header{{Name: protocol.IDHeader, Value: "old"}, {Name: "a", Value: "1"}},
		})
		l.next[partition]++
	}
	return l
}

func (l *log) Read(ctx context.Context, _, _ string, options protocol.ReadOptions, visit func([]protocol.Stored) error) error {
	for seen := 0; ; {
		l.mu.Lock()
		records := l.records
		l.mu.Unlock()
		if records == nil && !options.Follow {
			return protocol.Problemf(protocol.CodeNotFound, "no such stream")
		}
		var batch []protocol.Stored
		for ; seen < len(records); seen++ {
			if r := records[seen]; r.Offset >= options.Offsets[r.Partition] {
				batch = append(batch, r)
			}
		}
		if batch != nil {
			options.Lag(0)
			if err := visit(batch); err != nil {
				return err
			}
		}
		if !options.Follow {
			return nil
		}
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *log) setup(options string) gatewaytest.Setup {
	return gatewaytest.Setup{Kind: stream.New, Options: options, Env: protocol.Env{Streams: l}}
}

const once = `{"source":"in","follow":false}`

func TestConformance(t *testing.T) {
	gatewaytest.Run(t, func(*testing.T) gatewaytest.Source {
		var l log
		return gatewaytest.Source{
			Setup:  l.setup(`{"source":"in"}`),
			Finite: once,
			Append: func(rows []gatewaytest.Row) {
				for _, row := range rows {
					l.add(int32(row.Key[1]%2), string(row.JSON()))
				}
			},
			AppendBad: func() { l.add(0, "text") },
		}
	})
}

func TestOffsetsOfAnotherLogSkipNothing(t *testing.T) {
	trimmed := new(log).add(0, "1", "2", "3", "4").add(1, "5")
	trimmed.records = trimmed.records[3:]
	for name, c := range map[string]struct {
		then    *log
		options string
		want    []string
	}{
		"the same log, grown":      {new(log).add(0, "1", "2", "3").add(1, "5"), once, []string{"3"}},
		"the same log, trimmed":    {trimmed, once, []string{"4"}},
		"a longer log":             {new(log).add(0, "6", "7", "8").add(1, "9"), once, []string{"6", "7", "8", "9"}},
		"a shorter log":            {new(log).add(0, "6"), once, []string{"6"}},
		"another source, the same": {new(log).add(0, "1", "2"), `{"source":"other","follow":false}`, []string{"1", "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			var engine gatewaytest.Engine
			status := new(log).add(0, "1", "2").add(1, "5").setup(once).Start(t, &engine).AwaitState("finished")
			require.Equal(t, "0:1,1:0", status.Version)
			c.then.setup(c.options).Start(t, &engine).AwaitState("finished")
			var got []string
			for _, e := range engine.Events()[3:] {
				got = append(got, string(e.Data))
			}
			require.ElementsMatch(t, c.want, got)
		})
	}
}

func TestAStreamThatDoesNotExistYet(t *testing.T) {
	var l log
	require.Equal(t, "no such stream", l.setup(once).Start(t, &gatewaytest.Engine{}).AwaitState("paused").LastError)

	running := l.setup(`{"source":"in"}`).Start(t, &gatewaytest.Engine{})
	running.Await("a first look", func() bool { return running.Status().Lag == 0 })
	l.add(0, "1")
	event := running.AwaitEvents(1)[0]
	require.Equal(t, "k", string(event.Key))
	require.Equal(t, []protocol.Header{{Name: "a", Value: "1"}}, event.Headers)
}

func TestWrongOptions(t *testing.T) {
	for options, want := range map[string]string{
		`{}`:                "source: name the stream",
		`{"source":"a b"}`:  "not a valid name",
		`{"source":"test"}`: "its own output",
	} {
		_, err := gateways.New(new(log).setup(options).Config(nil))
		require.ErrorContains(t, err, want)
	}
}

func TestALoopIsStopped(t *testing.T) {
	l := new(log).add(0, "1")
	var engine gatewaytest.Engine
	engine.Intercept(func(request *protocol.Request, commit func() *protocol.Report) *protocol.Report {
		for _, e := range request.Events {
			l.mu.Lock()
			l.records = append(l.records, protocol.Stored{
				Offset: int64(len(l.records)), Value: []byte("1"), Headers: []protocol.Header{{Name: protocol.IDHeader, Value: e.ID.String()}},
			})
			l.mu.Unlock()
		}
		return commit()
	})
	require.Contains(t, l.setup(`{"source":"in"}`).Start(t, &engine).AwaitState("paused").LastError, "its own output")
	require.Len(t, engine.Events(), 1)
}
