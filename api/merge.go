package api

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"headgate/api/peers"
	"headgate/internal/jsonscan"
)

// rejoinPause is how often a watch looks for nodes that it does not hear.
const rejoinPause = 500 * time.Millisecond

// peerWatch passes the events of the other nodes on to one watcher.
type peerWatch struct {
	call   *call
	feed   *feed
	silent []string
	// started is closed once the reply may begin: a watcher takes that to mean it misses nothing.
	started chan struct{}
	heard   sync.Map // has each *peers.Peer whose events are being passed on
	running sync.WaitGroup
}

// watchPeers joins every node that answers. Their events follow start, and end with stop.
func watchPeers(ctx context.Context, c *call, f *feed) (start, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	w := &peerWatch{call: c, feed: f, started: make(chan struct{})}
	f.pending = append(f.pending, w.join(ctx)...)
	setUnanswered(c.gin, w.silent)
	w.whenStarted(ctx, func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(rejoinPause):
			}
			if news := w.join(ctx); news != nil && ctx.Err() == nil && f.write(news) != nil {
				return
			}
		}
	})
	return sync.OnceFunc(func() { close(w.started) }), func() { cancel(); w.running.Wait() }
}

func (w *peerWatch) whenStarted(ctx context.Context, work func()) {
	w.running.Go(func() {
		select {
		case <-w.started:
			work()
		case <-ctx.Done():
		}
	})
}

// join calls the nodes that are not heard, and returns an event if the silent ones are not those
// of last time. One whose events broke off counts as silent once, since some may be missed.
func (w *peerWatch) join(ctx context.Context) []byte {
	silent := unanswered(peers.Ask(w.call.door.config.Peers, func(p *peers.Peer) (none struct{}, err error) {
		if state, ok := w.heard.Load(p); ok {
			if err, _ = state.(error); err != nil {
				w.heard.Delete(p)
			}
			return none, err
		}
		events, err := w.call.relay(ctx, p) // its end comes with that of ctx at the latest
		if err == nil {
			w.heard.Store(p, nil)
			w.whenStarted(ctx, func() {
				defer events.Close()
				w.heard.Store(p, w.pass(events))
			})
		}
		return none, err
	}))
	if slices.Equal(silent, w.silent) {
		return nil
	}
	w.silent = silent
	names, _ := json.Marshal(append([]string{}, silent...)) // holds only strings
	return fmt.Appendf(nil, "event: unanswered\ndata: {\"unanswered\":%s}\n\n", names)
}

// pass writes whole events until it fails.
func (w *peerWatch) pass(events io.Reader) error {
	var pending []byte
	for {
		pending = slices.Grow(pending, 16<<10)
		n, err := events.Read(pending[len(pending):cap(pending)])
		from := max(len(pending)-1, 0)
		pending = pending[:len(pending)+n]
		if i := bytes.LastIndex(pending[from:], []byte("\n\n")); i >= 0 {
			err = cmp.Or(w.feed.write(pending[:from+i+2]), err)
			pending = append(pending[:0], pending[from+i+2:]...)
		}
		if err != nil {
			return err
		}
	}
}

// letterSource is one node's dead letters, read one ahead.
type letterSource struct {
	node        string
	lines       *bufio.Reader
	next, order []byte // nil at the end
}

// letterOrder returns what a node sorts its dead letters by: their request's id, led by its time.
func letterOrder(dump []byte) []byte {
	id, _ := jsonscan.Lookup(dump, "metadata.request")
	return id
}

func (s *letterSource) advance() error {
	line, err := s.lines.ReadBytes('\n')
	switch {
	case err == nil:
		s.next = line[:len(line)-1]
		s.order = letterOrder(s.next)
	case errors.Is(err, io.EOF) && len(line) == 0:
		s.next = nil
	default:
		return fmt.Errorf("the dead letters of the node %s broke off: %w", s.node, err)
	}
	return nil
}

// mergeLetters visits the dead letters of all nodes, oldest first. here lists this node's.
func mergeLetters(ctx context.Context, c *call, here func(visit func([]byte) error) error, visit func([]byte) error) (err error) {
	answers := peers.Ask(c.door.config.Peers, func(p *peers.Peer) (io.ReadCloser, error) { return c.relay(ctx, p) })
	setUnanswered(c.gin, unanswered(answers))
	var sources []*letterSource
	for _, answer := range answers {
		if answer.Err == nil {
			defer answer.Value.Close()
			s := &letterSource{node: answer.Node, lines: bufio.NewReader(answer.Value)}
			sources, err = append(sources, s), cmp.Or(err, s.advance())
		}
	}
	// catchUp visits the other nodes' letters that come before order, or all if it is nil.
	catchUp := func(order []byte) error {
		for {
			if sources = slices.DeleteFunc(sources, func(s *letterSource) bool { return s.next == nil }); len(sources) == 0 {
				return nil
			}
			oldest := slices.MinFunc(sources, func(a, b *letterSource) int { return bytes.Compare(a.order, b.order) })
			if order != nil && bytes.Compare(oldest.order, order) >= 0 {
				return nil
			}
			if err := visit(oldest.next); err != nil {
				return err
			}
			if err := oldest.advance(); err != nil {
				return err
			}
		}
	}
	if err == nil {
		err = here(func(dump []byte) error {
			if err := catchUp(letterOrder(dump)); err != nil {
				return err
			}
			return visit(dump)
		})
	}
	if err != nil {
		return err
	}
	return catchUp(nil)
}
