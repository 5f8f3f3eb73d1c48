package peers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/cespare/xxhash/v2"

	"headgate/protocol"
)

// Standing is what a node says of an idempotency key. On the wire it is one byte.
type Standing byte

// The standings. A key goes to the node with the highest.
const (
	Busy    Standing = iota // the node takes no new requests
	Willing                 // it would take the key
	Holding                 // it has taken it
)

const (
	keySize = len(protocol.ID{})
	// maxLookup is the most keys that one call asks about.
	maxLookup = 4096
)

// Place is where a request with an idempotency key must go.
type Place struct {
	// Peer is nil for this node.
	Peer *Peer
	// Absent, if set, says that the request must wait: the key's owner does not answer, and is
	// not yet given up.
	Absent error
	// Unanswered names the nodes that might hold the key, and did not say.
	Unanswered []string
}

// Place asks every node about a key. It goes to one that holds it, or else to its owner: the
// willing node whose name hashes highest with it. So attempts at the same time meet on one node,
// and later ones find that node however the cluster has changed since.
func (s *Set) Place(ctx context.Context, key protocol.ID, here Standing) (place Place) {
	if here == Holding {
		return place
	}
	others := s.Others()
	asked := make([]func(context.Context) (Standing, error), len(others))
	for i, p := range others {
		asked[i] = p.ask(key)
	}
	best, bestRank := here, rank(key, s.config.Node)
	var absent map[*Peer]error
	for i, p := range others {
		standing, err := asked[i](ctx)
		switch r := rank(key, p.Name()); {
		case errors.Is(err, ErrRedundant):
		case err != nil && absent == nil:
			absent = map[*Peer]error{p: err}
		case err != nil:
			absent[p] = err
		case standing == Holding:
			return Place{Peer: p}
		case standing > best || standing == best && standing == Willing && r > bestRank:
			place.Peer, best, bestRank = p, standing, r
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	var highest uint64 // of several that would do, the owner is the one to name
	for p, err := range absent {
		place.Unanswered = append(place.Unanswered, p.name())
		if r := rank(key, p.node); p.inGrace() && (p.node == "" || r > bestRank) && r >= highest {
			highest = r
			place.Absent = fmt.Errorf("the node %s may have this idempotency key, and does not answer (%w)", p.name(), err)
		}
	}
	slices.Sort(place.Unanswered)
	place.Unanswered = slices.Compact(place.Unanswered)
	return place
}

func rank(key protocol.ID, node string) uint64 {
	return xxhash.Sum64(append(append(make([]byte, 0, 128), key[:]...), node...))
}

// lookup is the keys of one call. Those that gather while a call is under way share the next, so
// the calls between two nodes do not grow with the number of requests.
type lookup struct {
	keys      []byte
	done      chan struct{}
	standings []byte
	err       error
}

// ask returns a function that waits for the node's answer.
func (p *Peer) ask(key protocol.ID) func(context.Context) (Standing, error) {
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	if p.lookup == nil || len(p.lookup.keys) == maxLookup*keySize {
		p.lookup = &lookup{done: make(chan struct{})}
		go p.send(p.lookup)
	}
	l, i := p.lookup, len(p.lookup.keys)/keySize
	l.keys = append(l.keys, key[:]...)
	return func(ctx context.Context) (Standing, error) {
		select {
		case <-l.done:
		case <-ctx.Done():
			return Busy, ctx.Err()
		}
		if l.err != nil {
			return Busy, l.err
		}
		return Standing(l.standings[i]), nil
	}
}

func (p *Peer) send(l *lookup) {
	defer close(l.done)
	ctx, cancel := context.WithTimeout(p.set.open, p.set.config.patience)
	defer cancel()
	p.lookingUp.Lock()
	defer p.lookingUp.Unlock()
	p.set.mu.Lock()
	if p.lookup == l {
		p.lookup = nil
	}
	p.set.mu.Unlock()

	response, err := p.Call(ctx, Call{Method: http.MethodPost, Path: KeysPath, Body: l.keys})
	if l.err = err; err != nil {
		return
	}
	defer response.Body.Close()
	l.standings, l.err = io.ReadAll(io.LimitReader(response.Body, maxLookup+1))
	if l.err == nil && (response.StatusCode != http.StatusOK || len(l.standings) != len(l.keys)/keySize) {
		l.err = fmt.Errorf("it cannot look up keys: status %d", response.StatusCode)
	}
}

// AnswerKeys returns the reply to a call of [KeysPath].
func AnswerKeys(body io.Reader, standing func(protocol.ID) (Standing, error)) ([]byte, error) {
	keys, err := io.ReadAll(io.LimitReader(body, int64(maxLookup*keySize)))
	reply := make([]byte, 0, len(keys)/keySize)
	for ; err == nil && len(keys) >= keySize; keys = keys[keySize:] {
		var s Standing
		s, err = standing(protocol.ID(keys))
		reply = append(reply, byte(s))
	}
	return reply, err
}
