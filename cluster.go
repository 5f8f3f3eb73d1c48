package headgate

import (
	"errors"
	"net"
	"slices"
	"time"

	"headgate/api"
	"headgate/api/peers"
	"headgate/protocol"
)

// peerSettings returns how to reach the other nodes, and every fault of those settings. Without peers it
// returns nil.
func (c *Config) peerSettings() (*peers.Config, error) {
	if len(c.Peers) == 0 {
		return nil, nil
	}
	_, port, _ := net.SplitHostPort(c.Listen) // checkSettings reports a bad one
	trust, err := c.PeerTLS.Load(protocol.Env{Dir: c.Dir})
	config := &peers.Config{
		Node: c.Node, Addresses: c.Peers, Token: c.PeerToken, Grace: time.Duration(c.PeerGrace),
		Port: port, Secure: c.PeerTLS != nil || c.TLS.CertFile != "", TLS: trust,
	}
	errs := []error{config.Check()}
	for _, cause := range protocol.Causes(err) {
		p := protocol.AsProblem(cause, protocol.CodeInvalidSpec)
		errs = append(errs, protocol.OptionError("peer_"+p.Path, "%s", p.Message))
	}
	if c.PeerToken != "" && slices.ContainsFunc(c.Tokens, func(t api.Token) bool { return t.Token == c.PeerToken }) {
		errs = append(errs, protocol.OptionError("peer_token", "is also the secret of a token, whose holder could then pass for a node"))
	}
	return config, errors.Join(errs...)
}

// joinPeers returns nil without peers.
func (s *Server) joinPeers(b blueprint) (*peers.Set, error) {
	config, err := b.config.peerSettings()
	if config == nil || err != nil {
		return nil, err
	}
	config.Logger = s.log
	set, err := peers.Start(*config)
	if err == nil {
		s.onClose(func() error { set.Close(); return nil })
	}
	return set, err
}
