package peers

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

const secret = "what-nodes-share"

// node serves the routes of a peer. It is willing to take any key but the one it holds.
type node struct {
	*httptest.Server
	t       *testing.T
	set     atomic.Pointer[Set]
	held    atomic.Value
	frozen  sync.RWMutex
	lookups atomic.Int32
}

func listen(t *testing.T, address string) *node {
	n := &node{t: t}
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	require.NoError(t, err)
	n.Server = &httptest.Server{Listener: l, Config: &http.Server{Handler: n, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, 0)}}
	t.Cleanup(n.Close)
	return n
}

func (n *node) url() string { return "http://" + n.Listener.Addr().String() }

func (n *node) join(c Config) *node {
	c.Token, c.patience = cmp.Or(c.Token, secret), cmp.Or(c.patience, time.Minute)
	c.Logger, c.interval = slog.New(slog.DiscardHandler), 10*time.Millisecond
	s, err := Start(c)
	require.NoError(n.t, err)
	n.t.Cleanup(s.Close)
	if n.set.Store(s); n.URL == "" {
		n.Start()
	}
	return n
}

func (n *node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	n.frozen.RLock()
	defer n.frozen.RUnlock()
	switch _, err := n.set.Load().Accept(w, r); {
	case errors.Is(err, ErrMisdirected):
		w.WriteHeader(http.StatusMisdirectedRequest)
	case err != nil:
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path == Prefix+KeysPath:
		n.lookups.Add(1)
		reply, _ := AnswerKeys(r.Body, func(key protocol.ID) (Standing, error) {
			if n.held.Load() == key {
				return Holding, nil
			}
			return Willing, nil
		})
		_, _ = w.Write(reply)
	}
}

func (n *node) greetAll() []Answer[any] {
	return Ask(n.set.Load(), func(p *Peer) (any, error) {
		response, err := p.Call(n.t.Context(), Call{Method: http.MethodGet, Path: HelloPath})
		if err != nil {
			return nil, err
		}
		return nil, response.Body.Close()
	})
}

// sees waits until these are the node's peers. A "?" follows each that does not answer.
func (n *node) sees(want ...string) {
	n.t.Helper()
	require.EventuallyWithT(n.t, func(c *assert.CollectT) {
		var got []string
		for _, a := range n.greetAll() {
			if got = append(got, a.Node); a.Err != nil {
				got[len(got)-1] += "?"
			}
		}
		assert.Equal(c, want, got)
	}, time.Minute, 5*time.Millisecond)
}

// place returns the name of the node that a key goes to.
func (n *node) place(key protocol.ID) (string, Place) {
	s := n.set.Load()
	place := s.Place(n.t.Context(), key, Willing)
	if place.Peer == nil {
		return s.config.Node, place
	}
	return place.Peer.Name(), place
}

func trio(t *testing.T, c Config) (nodes []*node) {
	for range 3 {
		nodes = append(nodes, listen(t, "127.0.0.1:0"))
		c.Addresses = append(c.Addresses, nodes[len(nodes)-1].url())
	}
	for i, n := range nodes {
		c.Node = "abc"[i : i+1]
		n.join(c)
	}
	nodes[0].sees("b", "c")
	return nodes
}

func keyOf(i int) protocol.ID { return protocol.DeriveID(fmt.Sprint(i)) }

func TestCheck(t *testing.T) {
	for _, good := range []string{"nodes", "nodes.internal:81", "[::1]:80", "http://a:1/ https://b", "HTTP://A"} {
		require.NoError(t, (&Config{Node: "a", Token: secret, Port: "80", Addresses: strings.Fields(good)}).Check(), good)
	}
	for _, bad := range []string{"a:0", "a:x", "user:hush@a", "a b", "ftp://a", "http://user:hush@a", "http://a/x", "http://a?hush", "http://", "http://a:99999"} {
		err := (&Config{Node: "a", Token: secret, Port: "80", Addresses: strings.Fields(bad)}).Check()
		require.ErrorContains(t, err, "peers[0]", bad)
		require.NotContains(t, err.Error(), "hush")
	}
	err := (&Config{Node: "a, b", Addresses: []string{"http://a"}, Grace: -1}).Check()
	for _, path := range []string{"peer_token: ", "node: ", "peer_grace: "} {
		require.ErrorContains(t, err, path)
	}
}

func TestANodeCountsOnceAndNeverAsItsOwnPeer(t *testing.T) {
	a, b := listen(t, "127.0.0.1:0"), listen(t, "127.0.0.1:0")
	b.join(Config{Node: "b", Addresses: []string{b.url()}})
	a.join(Config{Node: "a", Addresses: []string{a.url(), b.url(), strings.Replace(b.url(), "127.0.0.1", "localhost", 1)}})
	answers := a.greetAll() // at once, before the addresses are told apart
	require.Equal(t, []Answer[any]{{Node: "b"}}, answers)

	b.sees("a") // which is not in its list, and has called it
	a.set.Load().Close()
	a.Close()
	b.sees()
}

func TestDNSIsFollowed(t *testing.T) {
	a := listen(t, "127.0.0.1:0")
	_, port, _ := net.SplitHostPort(a.Listener.Addr().String())
	var records atomic.Value
	records.Store("")
	config := func(name string) Config {
		return Config{Node: name, Addresses: []string{"nodes.test"}, Port: port, Grace: time.Hour,
			lookUp: func(context.Context, string, string) (found []netip.Addr, err error) {
				for text := range strings.FieldsSeq(records.Load().(string)) {
					found = append(found, netip.MustParseAddr(text))
				}
				if found == nil {
					err = errors.New("no such host")
				}
				return found, err
			}}
	}
	a.join(config("a")).sees("nodes.test?")
	_, place := a.place(keyOf(1))
	require.ErrorContains(t, place.Absent, "nodes.test")

	b := listen(t, "127.0.0.2:"+port).join(config("b"))
	records.Store("127.0.0.1 127.0.0.2 ::1")
	a.sees("b")
	records.Store("")
	a.sees("b")

	b.Close()
	records.Store("127.0.0.1")
	a.sees("b?") // it may be restarting
	listen(t, "127.0.0.3:"+port).join(config("b"))
	records.Store("127.0.0.1 127.0.0.3")
	a.sees("b")
}

func TestStrangersLearnNothingAndPassForNobody(t *testing.T) {
	b := listen(t, "127.0.0.1:0")
	b.join(Config{Node: "b", Addresses: []string{b.url()}})
	heard := make(chan *http.Request, 1)
	stranger := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case heard <- r.Clone(t.Context()):
		default:
		}
		w.Header().Set(claimsHeader, r.Header.Get(claimsHeader))
		w.Header().Set(signatureHeader, r.Header.Get(signatureHeader))
		http.Redirect(w, r, b.url()+r.URL.Path, http.StatusTemporaryRedirect)
	}))
	defer stranger.Close()
	a := listen(t, "127.0.0.1:0").join(Config{Node: "a", Addresses: []string{stranger.URL}})
	require.ErrorContains(t, a.greetAll()[0].Err, "it answers 307, and not as a node")

	call := <-heard
	text, err := httputil.DumpRequest(call, false)
	require.NoError(t, err)
	require.NotContains(t, string(text), secret)
	_, err = b.set.Load().Accept(httptest.NewRecorder(), call)
	require.ErrorIs(t, err, ErrMisdirected)
	call.RequestURI = Prefix + "/v1/status"
	_, err = b.set.Load().Accept(httptest.NewRecorder(), call)
	require.ErrorIs(t, err, ErrStranger)

	c := listen(t, "127.0.0.1:0").join(Config{Node: "c", Token: "another", Addresses: []string{b.url()}})
	require.ErrorContains(t, c.greetAll()[0].Err, "another peer_token")
}

func TestTLS(t *testing.T) {
	b := listen(t, "127.0.0.1:0")
	b.StartTLS()
	b.join(Config{Node: "b", Addresses: []string{b.URL}})
	trust := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	trust.RootCAs.AddCert(b.Certificate())
	greet := func(c Config) error {
		c.Node, c.Secure = "a", true
		c.lookUp = func(context.Context, string, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		}
		_, c.Port, _ = net.SplitHostPort(b.Listener.Addr().String())
		a := listen(t, "127.0.0.1:0").join(c)
		require.Eventually(t, func() bool { return a.set.Load().Others()[0].Name() != c.Addresses[0] }, time.Minute, time.Millisecond)
		return a.greetAll()[0].Err
	}
	require.NoError(t, greet(Config{Addresses: []string{b.URL}, TLS: trust}))
	require.ErrorContains(t, greet(Config{Addresses: []string{b.URL}}), "unknown authority")
	require.NoError(t, greet(Config{Addresses: []string{"example.com"}, TLS: trust}), "the name in the test certificate")
	require.ErrorContains(t, greet(Config{Addresses: []string{"other.test"}, TLS: trust}), "not other.test")
}

func TestCallsToASilentNodeEnd(t *testing.T) {
	nodes := trio(t, Config{patience: 300 * time.Millisecond})
	nodes[2].frozen.Lock()
	thaw := sync.OnceFunc(nodes[2].frozen.Unlock)
	defer thaw()
	err := nodes[0].greetAll()[1].Err
	require.ErrorContains(t, err, "no answer within 300ms")
	require.True(t, Unsent(nodes[0].greetAll()[1].Err), "the next call is not made")
	thaw()
	nodes[0].sees("b", "c")
}

func TestNodesAgreeOnOwnersAndFindHolders(t *testing.T) {
	nodes := trio(t, Config{})
	shares := map[string]int{}
	for i := range 150 {
		owner, _ := nodes[0].place(keyOf(i))
		shares[owner]++
		for _, n := range nodes[1:] {
			same, place := n.place(keyOf(i))
			require.Equal(t, owner, same)
			require.Empty(t, place.Unanswered)
		}
		nodes[2].held.Store(keyOf(i))
		holder, _ := nodes[0].place(keyOf(i))
		require.Equal(t, "c", holder)
	}
	for _, name := range []string{"a", "b", "c"} {
		require.InDelta(t, 50, shares[name], 20)
	}
}

func TestOnlyAMissingOwnersKeysWaitAndThenMove(t *testing.T) {
	for _, grace := range []time.Duration{time.Hour, 0} {
		t.Run(grace.String(), func(t *testing.T) {
			nodes := trio(t, Config{Grace: grace})
			var owners []string
			for i := range 30 {
				owner, _ := nodes[0].place(keyOf(i))
				owners = append(owners, owner)
			}
			require.Contains(t, owners, "c")
			nodes[2].Close()
			// Its last answer to a greeting may be read only now, and count as a sign of life.
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				for i, owner := range owners {
					now, place := nodes[0].place(keyOf(i))
					require.Equal(c, []string{"c"}, place.Unanswered)
					require.Equal(c, owner == "c" && grace > 0, place.Absent != nil)
					require.Equal(c, owner != "c", now == owner)
				}
			}, time.Minute, 5*time.Millisecond)
		})
	}
}

func TestLookupsShareCalls(t *testing.T) {
	nodes := trio(t, Config{})
	others := nodes[0].set.Load().Others()
	p := others[slices.IndexFunc(others, func(p *Peer) bool { return p.Name() == "b" })]
	nodes[1].held.Store(keyOf(maxLookup + 7))
	nodes[1].frozen.Lock()
	var asked []func(context.Context) (Standing, error)
	for i := range 2 * maxLookup {
		asked = append(asked, p.ask(keyOf(i)))
	}
	nodes[1].frozen.Unlock()
	for i, answer := range asked {
		standing, err := answer(t.Context())
		require.NoError(t, err)
		require.Equal(t, i == maxLookup+7, standing == Holding)
	}
	require.LessOrEqual(t, nodes[1].lookups.Load(), int32(3))
}
