package history_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/tests/history"
)

func sample() *history.History {
	var h history.History
	h.Send("a", "a", "b").Ack() // 0, 1, 2
	h.Send("a").Ack()           // 3
	h.Send("a").Refuse()        // 4
	h.Send("b", "b")            // 5, 6: unknown
	first := h.Send("c")        // 7
	second := h.Send("c")       // 8, sent while 7 was in flight
	first.Ack()
	second.Ack()
	h.Send("", "", "d").Ack(2) // 9, 10; 11 refused
	return &h
}

func TestCheck(t *testing.T) {
	type ids = []history.ID
	kinds := []error{history.ErrLost, history.ErrDuplicate, history.ErrRefused, history.ErrOutOfOrder, history.ErrNeverSent}
	for _, c := range []struct {
		name    string
		held    ids
		promise history.Promise
		want    error
	}{
		{"all kept", ids{0, 1, 2, 3, 7, 8, 9, 10}, history.ExactlyOnce, nil},
		{"unknown records appear", ids{0, 1, 2, 3, 5, 6, 7, 8, 9, 10}, history.ExactlyOnce, nil},
		{"keys, concurrent sends and keyless records change places", ids{10, 9, 8, 7, 2, 0, 1, 3}, history.ExactlyOnce, nil},
		{"a repeat is allowed", ids{0, 1, 2, 0, 1, 3, 7, 8, 9, 10}, history.AtLeastOnce, nil},
		{"a repeat", ids{0, 1, 2, 0, 3, 7, 8, 9, 10}, history.ExactlyOnce, history.ErrDuplicate},
		{"a lost ack", ids{0, 1, 3, 7, 8, 9, 10}, history.AtLeastOnce, history.ErrLost},
		{"nothing at all", nil, history.AtLeastOnce, history.ErrLost},
		{"a refused batch appears", ids{0, 1, 2, 3, 4, 7, 8, 9, 10}, history.AtLeastOnce, history.ErrRefused},
		{"a skipped record appears", ids{0, 1, 2, 3, 7, 8, 9, 10, 11}, history.AtLeastOnce, history.ErrRefused},
		{"a batch is reordered", ids{1, 0, 2, 3, 7, 8, 9, 10}, history.AtLeastOnce, history.ErrOutOfOrder},
		{"an unknown batch is reordered", ids{0, 1, 2, 3, 6, 5, 7, 8, 9, 10}, history.ExactlyOnce, history.ErrOutOfOrder},
		{"a send overtakes an earlier ack", ids{0, 3, 1, 2, 7, 8, 9, 10}, history.ExactlyOnce, history.ErrOutOfOrder},
		{"a stranger", ids{0, 1, 2, 3, 7, 8, 9, 10, 12}, history.ExactlyOnce, history.ErrNeverSent},
	} {
		t.Run(c.name, func(t *testing.T) {
			err := sample().Check(c.held, c.promise)
			require.ErrorIs(t, err, c.want)
			for _, kind := range kinds {
				if kind != c.want { //nolint:errorlint // both are the sentinels themselves
					require.NotErrorIs(t, err, kind)
				}
			}
		})
	}
}

func TestCounts(t *testing.T) {
	require.Equal(t, history.Counts{Acked: 8, Refused: 2, Unknown: 2}, sample().Counts())
}

func TestConcurrentSenders(t *testing.T) {
	var (
		h       history.History
		mu      sync.Mutex
		held    []history.ID
		senders sync.WaitGroup
	)
	for range 8 {
		senders.Go(func() {
			for range 500 {
				batch := h.Send("a", "a")
				mu.Lock()
				held = append(held, batch.ID(0), batch.ID(1))
				mu.Unlock()
				batch.Ack()
			}
		})
	}
	senders.Wait()
	require.NoError(t, h.Check(held, history.ExactlyOnce))
	require.ErrorContains(t, h.Check(held[20:], history.ExactlyOnce), "20 records")
}
