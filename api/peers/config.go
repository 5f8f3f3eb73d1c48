// Package peers lets the nodes of a cluster find and call each other.
//
// There is no leader and no agreed membership. A [Set] knows the addresses in its config, those
// that its DNS name gives, and those of the nodes that have called it. It greets each every
// second, and so learns its name, whether it answers, and whether it is this node itself.
package peers

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"headgate/protocol"
)

// Config is what a [Set] is made from.
type Config struct {
	Node string
	// Addresses are URLs, or one DNS name with an optional port. They may include this node.
	Addresses []string
	Token     string
	// Port and Secure complete the addresses that a DNS name gives.
	Port   string
	Secure bool
	TLS    *tls.Config // nil to trust the system's authorities
	// Grace is how long a node may be out of reach before others take its idempotency keys.
	Grace  time.Duration
	Logger *slog.Logger

	// Tests set these.
	lookUp             func(ctx context.Context, network, host string) ([]netip.Addr, error)
	interval, patience time.Duration
}

// directory is where a config says that the nodes are.
type directory struct {
	urls       []string
	host, port string // of a DNS name, if there are no urls
}

// Check returns every fault, each as a [protocol.Problem] whose Path is the config file's.
func (c *Config) Check() error {
	_, err := c.directory()
	errs := []error{err}
	if c.Token == "" {
		errs = append(errs, protocol.OptionError("peer_token", "peers need a secret that they all share, such as the output of `openssl rand -hex 24`"))
	}
	if err := protocol.CheckStream(c.Node); err != nil {
		errs = append(errs, protocol.OptionError("node", "%v", err))
	}
	if c.Grace < 0 {
		errs = append(errs, protocol.OptionError("peer_grace", "must not be negative"))
	}
	return errors.Join(errs...)
}

// directory quotes no address in its errors, since a wrong one may hold a password.
func (c *Config) directory() (d directory, err error) {
	if len(c.Addresses) == 1 && !strings.Contains(c.Addresses[0], "/") {
		u, err := url.Parse("//" + c.Addresses[0])
		if err != nil || u.Host != c.Addresses[0] || u.Hostname() == "" || !isPort(cmp.Or(u.Port(), c.Port)) {
			return d, protocol.OptionError("peers[0]", "is not a DNS name with its port, such as headgate.internal:8080")
		}
		return directory{host: u.Hostname(), port: cmp.Or(u.Port(), c.Port)}, nil
	}
	for i, address := range c.Addresses {
		if base, ok := baseURL(address); ok {
			d.urls = append(d.urls, base)
		} else {
			err = errors.Join(err, protocol.OptionError(fmt.Sprintf("peers[%d]", i),
				"is not a URL such as http://node-2:8080, with no user, path or query; a DNS name must be the only item"))
		}
	}
	return d, err
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

func baseURL(address string) (string, bool) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.Port() != "" && !isPort(u.Port()) {
		return "", false
	}
	base := u.Scheme + "://" + u.Host
	return base, strings.EqualFold(base, strings.TrimSuffix(address, "/"))
}

// resolve returns the URLs that the DNS name stands for.
func (s *Set) resolve(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, s.config.patience)
	defer cancel()
	found, err := s.config.lookUp(ctx, "ip", s.directory.host)
	scheme := "http://"
	if s.config.Secure {
		scheme = "https://"
	}
	// A node with an address of each family may well listen on only the first.
	hasV4 := slices.ContainsFunc(found, func(a netip.Addr) bool { return a.Unmap().Is4() })
	var urls []string
	for _, a := range found {
		if a = a.Unmap(); a.Is4() == hasV4 {
			urls = append(urls, scheme+net.JoinHostPort(a.String(), s.directory.port))
		}
	}
	return urls, err
}
