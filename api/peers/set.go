package peers

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"headgate/internal/pause"
)

const (
	// greetingInterval is how often each node is greeted, and the DNS name resolved.
	greetingInterval = time.Second
	// greetingPatience is how long a node may take to answer, before all calls to it are ended.
	greetingPatience = 3 * time.Second
)

// Set is one node's view of the others.
type Set struct {
	config    Config
	directory directory
	instance  string // tells this process from every other, its own next start included
	client    *http.Client
	log       *slog.Logger

	open    context.Context
	close   context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex // guards these, and the state of every peer
	peers  []*Peer
	ownURL string // where this node has found itself, if anywhere
}

// newSet returns a set that knows no node yet.
func newSet(config Config) (*Set, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	config.interval, config.patience = cmp.Or(config.interval, greetingInterval), cmp.Or(config.patience, greetingPatience)
	if config.lookUp == nil {
		config.lookUp = net.DefaultResolver.LookupNetIP
	}
	s := &Set{config: config, instance: rand.Text(), log: cmp.Or(config.Logger, slog.Default())}
	s.directory, _ = config.directory() // checked above
	trust := cmp.Or(config.TLS, &tls.Config{MinVersion: tls.VersionTLS12}).Clone()
	trust.ServerName = cmp.Or(trust.ServerName, s.directory.host)
	s.client = &http.Client{
		Transport: &http.Transport{ // and no proxy
			DialContext:     (&net.Dialer{Timeout: config.patience}).DialContext,
			TLSClientConfig: trust, TLSHandshakeTimeout: config.patience,
			MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute, DisableCompression: true,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	s.open, s.close = context.WithCancel(context.Background())
	return s, nil
}

// Start begins to look for the other nodes. This node should be listening already.
func Start(config Config) (*Set, error) {
	s, err := newSet(config)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.directory.host == "" {
		s.list(s.directory.urls)
		return s, nil
	}
	// Until the name resolves it stands for the nodes, or this one would think itself alone.
	unresolved := s.newPeer(s.directory.host)
	unresolved.listed, unresolved.fault, unresolved.since = true, errors.New("the name is not resolved yet"), time.Now()
	unresolved.hangUp(unresolved.fault)
	s.peers = append(s.peers, unresolved)
	s.running.Go(func() { s.followDNS(unresolved) })
	return s, nil
}

// Close ends all calls.
func (s *Set) Close() {
	s.mu.Lock()
	s.close()
	s.mu.Unlock()
	s.running.Wait()
	s.client.CloseIdleConnections()
}

// Others returns the other nodes, whether they answer or not.
func (s *Set) Others() []*Peer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.peers), (*Peer).redundant)
}

// Answer is what one node said, or why it said nothing.
type Answer[T any] struct {
	Node  string
	Value T
	Err   error
}

// Ask calls ask for all the other nodes at once, and returns the answers in order of name.
func Ask[T any](s *Set, ask func(*Peer) (T, error)) []Answer[T] {
	others := s.Others()
	answers := make([]Answer[T], len(others))
	var asking sync.WaitGroup
	for i, p := range others {
		asking.Go(func() {
			value, err := ask(p)
			answers[i] = Answer[T]{p.Name(), value, err}
		})
	}
	asking.Wait()
	answers = slices.DeleteFunc(answers, func(a Answer[T]) bool { return errors.Is(a.Err, ErrRedundant) })
	slices.SortFunc(answers, func(a, b Answer[T]) int { return strings.Compare(a.Node, b.Node) })
	return answers
}

func (s *Set) followDNS(unresolved *Peer) {
	for failing := false; ; {
		urls, err := s.resolve(s.open)
		s.mu.Lock()
		if err == nil {
			s.forget(unresolved)
			s.list(urls)
		} else {
			unresolved.fault = err
		}
		s.mu.Unlock()
		if err != nil && !failing && s.open.Err() == nil {
			s.log.Warn("cannot resolve the name of the peers; those known are kept", "error", err)
		}
		if failing = err != nil; !s.rest() {
			return
		}
	}
}

// rest waits for the next round, and returns false once the set is closed.
func (s *Set) rest() bool { return pause.For(s.open, s.config.interval) == nil }

// The methods below need s.mu.

func (s *Set) list(urls []string) {
	for _, url := range urls {
		s.add(url)
	}
	for _, p := range s.peers {
		p.listed = slices.Contains(urls, p.url)
	}
}

func (s *Set) add(url string) {
	if s.open.Err() != nil || slices.ContainsFunc(s.peers, func(p *Peer) bool { return p.url == url }) {
		return
	}
	p := s.newPeer(url)
	s.peers = append(s.peers, p)
	s.running.Go(func() {
		for p.greet() && s.rest() {
		}
	})
}

func (s *Set) newPeer(url string) *Peer {
	p := &Peer{set: s, url: url}
	p.line, p.hangUp = context.WithCancelCause(s.open)
	return p
}

func (s *Set) forget(p *Peer) {
	s.peers = slices.DeleteFunc(s.peers, func(other *Peer) bool { return other == p })
	p.hangUp(ErrRedundant)
}

// answering reports whether some node that is not except answers, and fits.
func (s *Set) answering(except *Peer, fits func(*Peer) bool) bool {
	return slices.ContainsFunc(s.peers, func(p *Peer) bool { return p != except && p.fault == nil && !p.double && fits(p) })
}
