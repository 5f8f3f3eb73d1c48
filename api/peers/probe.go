package peers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"syscall"
)

// Probe greets each address once, and returns an error for each that does not answer as a node
// with this token, or has the name of another. This node need not be running, and no node comes
// to count the caller as a peer.
func Probe(ctx context.Context, config Config) []error {
	s, err := newSet(config)
	if err != nil {
		return []error{err}
	}
	defer s.Close()
	urls := s.directory.urls
	if s.directory.host != "" {
		if urls, err = s.resolve(ctx); err != nil {
			return []error{err}
		}
	}

	ctx, cancel := context.WithTimeout(ctx, s.config.patience)
	defer cancel()
	nodes, instances, errs := make([]string, len(urls)), make([]string, len(urls)), make([]error, len(urls))
	var greetings sync.WaitGroup
	for i, url := range urls {
		greetings.Go(func() {
			// A call for no process is turned down, but by a reply that is signed and names its node.
			response, claims, err := s.newPeer(url).roundTrip(ctx, "", Call{Method: http.MethodGet, Path: HelloPath})
			if err == nil {
				response.Body.Close()
				nodes[i], instances[i] = claims.Get("node"), claims.Get("instance")
			} else if !refusedHere(err, config.Port) {
				errs[i] = fmt.Errorf("%s: %w", url, err)
			}
		})
	}
	greetings.Wait()

	for i, node := range nodes {
		if first := slices.Index(nodes, node); instances[first] != instances[i] {
			errs[i] = fmt.Errorf("%s and %s are both called %q: give each its own name with --node", urls[first], urls[i], node)
		}
	}
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// refusedHere reports whether a connection was refused by this machine at the given port, which
// only means that this node has not started.
func refusedHere(err error, port string) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	if !ok || !errors.Is(err, syscall.ECONNREFUSED) {
		return false
	}
	at, ok := failed.Addr.(*net.TCPAddr)
	if !ok || strconv.Itoa(at.Port) != port {
		return false
	}
	own, _ := net.InterfaceAddrs() // without them, only loopback is known to be this machine
	return at.IP.IsLoopback() || slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(at.IP)
	})
}
