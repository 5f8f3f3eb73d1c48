package peers

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestProbeNamesEachAddressThatIsNoPeer(t *testing.T) {
	start := func(name, token string) *node {
		n := listen(t, "127.0.0.1:0")
		return n.join(Config{Node: name, Token: token, Addresses: []string{n.url()}})
	}
	b, twin, stranger := start("b", secret), start("b", secret), start("c", "another")
	own, gone := listen(t, "127.0.0.1:0"), listen(t, "127.0.0.1:0")
	own.Close()
	gone.Close()
	_, port, _ := net.SplitHostPort(own.Listener.Addr().String())
	probe := func(addresses ...string) []error {
		return Probe(t.Context(), Config{Node: "a", Token: secret, Port: port, Addresses: addresses})
	}

	b.sees()
	require.Empty(t, probe(own.url(), b.url(), b.url()))
	require.Empty(t, b.set.Load().Others(), "the probe is not taken for a node")
	errs := probe(b.url(), twin.url(), stranger.url(), gone.url())
	require.Len(t, errs, 3)
	require.ErrorContains(t, errs[0], `are both called "b"`)
	require.ErrorContains(t, errs[1], stranger.url()+": it has another peer_token")
	require.ErrorContains(t, errs[2], "connection refused")
}

func TestProbeFollowsDNS(t *testing.T) {
	b := listen(t, "127.0.0.1:0")
	b.join(Config{Node: "b", Token: "another", Addresses: []string{b.url()}})
	at := netip.MustParseAddrPort(b.Listener.Addr().String())
	for want, failure := range map[string]error{"another peer_token": nil, "no such host": errors.New("no such host")} {
		config := Config{Node: "a", Token: secret, Addresses: []string{"nodes.test"}}
		_, config.Port, _ = net.SplitHostPort(at.String())
		config.lookUp = func(context.Context, string, string) ([]netip.Addr, error) { return []netip.Addr{at.Addr()}, failure }
		require.ErrorContains(t, errors.Join(Probe(t.Context(), config)...), want)
	}
}
