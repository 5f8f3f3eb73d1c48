package api

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/api/client"
	"headgate/protocol"
)

func (s *site) client() *client.Client {
	c, err := client.New(s.url, client.Options{HTTPClient: s.server.Client()})
	require.NoError(s.t, err)
	return c
}

func (s *site) store(records ...protocol.Stored) {
	s.engine.read = func(_ context.Context, options protocol.ReadOptions, visit func([]protocol.Stored) error) error {
		return visit(records[options.From:])
	}
}

func TestRecordsAreReadAsJSON(t *testing.T) {
	s := newSite(t, Config{})
	s.store(
		protocol.Stored{Partition: 2, Offset: 7, Time: 1500, Key: []byte("k"), Value: []byte("\x00\x00\x00\x00\x01{\"a\":1}"),
			Headers: []protocol.Header{{Name: "h", Value: "old"}, {Name: "b", Value: "\xff"}, {Name: "h", Value: `"new"`}}},
		protocol.Stored{Value: []byte("{\n \"n\": 9007199254740993\n}")},
		protocol.Stored{Key: []byte{}, Value: []byte("a\nline")},
		protocol.Stored{Key: []byte{0xff}, Value: []byte{0xfe}},
		protocol.Stored{Value: []byte{0, 0, 0, 0, 9}},
		protocol.Stored{Key: []byte("gone")},
	)
	const zero = `{"partition":0,"offset":0,"timestamp":0,`
	want := []string{
		`{"partition":2,"offset":7,"timestamp":1500,"key":"k","headers":{"b":"/w==","h":"\"new\""},"value":{"a":1},"base64":["headers.b"]}`,
		zero + `"key":null,"headers":{},"value":{"n":9007199254740993}}`,
		zero + `"key":"","headers":{},"value":"a\nline"}`,
		zero + `"key":"/w==","headers":{},"value":"/g==","base64":["key","value"]}`,
		zero + `"key":null,"headers":{},"value":"AAAAAAk=","error":"no such schema","base64":["value"]}`,
		zero + `"key":"gone","headers":{},"value":null}`,
	}
	read := func(query string) []string {
		return strings.Fields(strings.ReplaceAll(s.do("GET /v1/streams/s/records"+query, "").is(200).body, " ", "_"))
	}
	require.Equal(t, strings.Join(want, "\n")+"\n", s.do("GET /v1/streams/s/records", "").is(200).body)
	require.Equal(t, want[1:3], read("?from=1&limit=2"))
	require.Empty(t, read("?limit=0&follow=true"))
	require.Equal(t, []string{zero + `"key":"","headers":{},"value":"YQpsaW5l"}`}, read("?from=2&limit=1&raw=true"))

	s.do("GET /v1/streams/s/records?from=-1", "").fails(400, "bad_parameter", "from")
	s.do("GET /v1/streams/_headgate_catalog/records", "").fails(400, "bad_stream", "not a valid name")
	s.engine.read = nil
	s.do("GET /v1/streams/s/records", "").fails(404, "not_found", "no such stream")
}

func TestLastCountsBackFromAPartitionsEnd(t *testing.T) {
	const end = 1_000_000
	s := newSite(t, Config{})
	s.engine.read = func(_ context.Context, o protocol.ReadOptions, visit func([]protocol.Stored) error) (err error) {
		for offset := o.Offsets[3]; offset < end && err == nil; offset++ {
			if o.Lag != nil {
				o.Lag(end - offset - 1)
			}
			err = visit([]protocol.Stored{{Partition: 3, Offset: offset}})
		}
		return err
	}
	for query, first := range map[string]string{"last=2": "999998", "last=2000000": "0", "last=5&from=999999": "999999"} {
		require.Contains(t, s.do("GET /v1/streams/s/records?partition=3&limit=1&"+query, "").is(200).body, `"offset":`+first+",", query)
	}
	require.Empty(t, s.do("GET /v1/streams/s/records?partition=3&last=0", "").is(200).body)
	s.do("GET /v1/streams/s/records?last=2", "").fails(400, "bad_parameter", "add partition")
}

func TestFailedReadIsNeverTakenForTheWhole(t *testing.T) {
	s := newSite(t, Config{})
	unreadable := protocol.Stored{Value: []byte{0, 0, 0, 0, 2}}
	s.store(protocol.Stored{Value: []byte("1")}, unreadable)
	s.do("GET /v1/streams/s/records", "").fails(503, "unavailable", "registry")

	s.store(protocol.Stored{Value: []byte(strings.Repeat("x", feedChunk))}, unreadable)
	lines := 0
	err := s.client().Read(t.Context(), "s", client.ReadOptions{}, func([]byte) error { lines++; return nil })
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Equal(t, 1, lines)
	require.Contains(t, s.log.String(), "the registry is down")
}

func TestFollowAnswersBeforeItsFirstRecord(t *testing.T) {
	s := newSite(t, Config{Limits: Limits{MaxReaders: 1}})
	stored := make(chan string)
	s.engine.read = func(ctx context.Context, _ protocol.ReadOptions, visit func([]protocol.Stored) error) error {
		for {
			select {
			case value := <-stored:
				if err := visit([]protocol.Stored{{Value: []byte(value)}}); err != nil {
					return err
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	response := s.open("GET /v1/streams/s/records?follow=true", "")
	stored <- `"first"`
	line, err := bufio.NewReader(response.Body).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, `"first"`)

	s.do("GET /v1/watch", "").fails(429, "overloaded", "max_readers")
	require.NoError(t, response.Body.Close())
	eventually(t, func() bool { return len(s.door.readers) == 0 })
}

func TestWatchFiltersAndTellsWhatWasMissed(t *testing.T) {
	s := newSite(t, Config{})
	s.engine.watch = func(ctx context.Context, visit func([]*protocol.Report, int) error) error {
		err := visit([]*protocol.Report{
			{Stream: "orders", Outcome: protocol.Invalid},
			{Stream: "web.a", Outcome: protocol.Produced},
			{Stream: "web.b", Outcome: protocol.Invalid},
		}, 5)
		<-ctx.Done()
		return errors.Join(err, ctx.Err())
	}
	var seen []any
	err := s.client().Watch(t.Context(), client.RequestFilter{Stream: "web.*", Outcome: "invalid,refused"}, func(r *protocol.Report, missed int) error {
		if r == nil {
			seen = append(seen, missed)
		} else {
			seen = append(seen, r.Stream)
			s.door.Close()
		}
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, []any{5, "web.b"}, seen)
}

func TestIdleWatchHasHeartbeats(t *testing.T) { synctest.Test(t, testIdleWatch) }

func testIdleWatch(t *testing.T) {
	s := siteInMemory(t, Config{Limits: Limits{WriteTimeout: protocol.Duration(400 * time.Millisecond)}})
	s.engine.watch = func(ctx context.Context, visit func([]*protocol.Report, int) error) error {
		err := visit(nil, 0)
		<-ctx.Done()
		return errors.Join(err, ctx.Err())
	}
	want := ": watching\n\n" + strings.Repeat(": alive\n\n", 3) // longer than one write deadline
	got := make([]byte, len(want))
	_, err := io.ReadFull(s.open("GET /v1/watch", "").Body, got) //nolint:bodyclose // open closes it
	require.NoError(t, err)
	require.Equal(t, want, string(got))
}

func TestStuckWatcherIsCutOff(t *testing.T) {
	for name, timeout := range map[string]time.Duration{"by its deadline": 50 * time.Millisecond, "by a shutdown": time.Hour} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, Config{Limits: Limits{WriteTimeout: protocol.Duration(timeout)}})
			ended := make(chan error, 1)
			s.engine.watch = func(_ context.Context, visit func([]*protocol.Report, int) error) (err error) {
				if timeout == time.Hour {
					s.door.Close()
				}
				for err == nil {
					err = visit([]*protocol.Report{{Stream: strings.Repeat("s", 1<<20)}}, 0)
				}
				ended <- err
				return err
			}
			s.dial("GET /v1/watch")
			require.Error(t, <-ended)
		})
	}
}
