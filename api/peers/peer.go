package peers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

// ErrRedundant is the error of a call to an address that turned out to add no node: it is this
// node's own, a second address of another, or one that a node has left.
var ErrRedundant = errors.New("the address is not that of another node")

// Peer is one address, and what is known of the node there.
type Peer struct {
	set *Set
	url string

	// The set's mutex guards these.
	listed         bool // by the config or DNS, as opposed to heard of, or listed once
	node, instance string
	double         bool      // the node is this one, or is known by another address
	fault          error     // of the last call
	since          time.Time // of the first fault in a row
	line           context.Context
	hangUp         context.CancelCauseFunc // ends the calls on line, when the node falls silent
	lookup         *lookup                 // the keys that wait to be asked about

	lookingUp sync.Mutex
}

// Name returns the node's name, or its address if it has never answered.
func (p *Peer) Name() string {
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	return p.name()
}

func (p *Peer) name() string {
	if p.node != "" {
		return p.node
	}
	return p.url[strings.LastIndex(p.url, "/")+1:]
}

// redundant needs the set's mutex.
func (p *Peer) redundant() bool {
	switch {
	case p.fault == nil || p.instance == p.set.instance:
		return p.double
	case p.node == "":
		return !p.listed
	}
	return p.node == p.set.config.Node || p.set.answering(p, func(other *Peer) bool { return other.node == p.node })
}

// greet finds whether the node answers, and reports whether to greet it again.
func (p *Peer) greet() bool {
	s := p.set
	silence := fmt.Errorf("no answer within %s", s.config.patience)
	ctx, cancel := context.WithTimeoutCause(s.open, s.config.patience, silence)
	defer cancel()
	s.mu.Lock()
	instance, began := p.instance, time.Now()
	s.mu.Unlock()
	response, err := p.exchange(ctx, instance, Call{Method: http.MethodGet, Path: HelloPath})
	if err == nil {
		response.Body.Close()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case p.instance == s.instance || s.open.Err() != nil:
		return false
	case err != nil && time.Since(began) >= s.config.patience:
		p.fail(silence)
		p.hangUp(silence)
	}
	if !p.listed && (p.redundant() || p.fault != nil && !p.inGrace()) {
		s.forget(p)
		return false
	}
	return true
}

// inGrace needs the set's mutex.
func (p *Peer) inGrace() bool { return p.fault == nil || time.Since(p.since) < p.set.config.Grace }

// fail needs the set's mutex.
func (p *Peer) fail(err error) {
	first := p.fault == nil
	if p.fault = err; first {
		p.since = time.Now()
		if !p.redundant() {
			p.set.log.Warn("a peer does not answer", "peer", p.name(), "url", p.url, "error", err)
		}
	}
}

// meet notes who has answered, and returns [ErrRedundant] unless that is another node.
func (p *Peer) meet(node, instance string) error {
	s := p.set
	s.mu.Lock()
	defer s.mu.Unlock()
	news := p.fault != nil || p.instance != instance
	p.node, p.instance, p.fault = node, instance, nil
	if p.line.Err() != nil {
		p.line, p.hangUp = context.WithCancelCause(s.open)
	}
	if instance == s.instance {
		s.ownURL = p.url
	}
	p.double = instance == s.instance || s.answering(p, func(other *Peer) bool { return other.instance == instance })
	switch {
	case p.double:
		return ErrRedundant
	case news && node == s.config.Node:
		s.log.Error("a peer has this node's name: give each its own with --node", "peer", node, "url", p.url)
	case news:
		s.log.Info("a peer answers", "peer", node, "url", p.url)
	}
	return nil
}
