package headgate

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"headgate/api/peers"
	"headgate/protocol"
)

// Probe connects to each server that a sound config names, and returns an error for each that is
// out of reach or lacks a topic, table or permission. It writes nothing.
func Probe(ctx context.Context, config *Config, kinds *Kinds) []error {
	b := newBlueprint(config, kinds, slog.New(slog.DiscardHandler))
	transports, err := b.transports()
	defer closeTransports(transports) //nolint:errcheck // nothing was written
	if err != nil {
		return []error{err}
	}
	probes := map[string]func() []error{} // by their path in the config
	for name, transport := range transports {
		if prober, ok := transport.(protocol.Prober); ok {
			destinations := config.destinations(name, b.parts(transports).DefaultTransport)
			probes["transports."+name] = func() []error { return prober.Probe(ctx, destinations) }
		}
	}
	if shared := b.sharedLog(transports); shared != nil {
		probes["catalog"] = func() []error { return []error{shared.Probe(ctx)} }
	}
	if registry, _ := b.outsideRegistry(); registry != nil { // Check reports one that is at fault
		defer registry.Close()
		probes["schemas.registry"] = func() []error {
			_, err := registry.Subjects(ctx)
			return []error{err}
		}
	}
	if settings, _ := config.peerSettings(); settings != nil { // it reports faulty ones itself
		probes["peers"] = func() []error { return peers.Probe(ctx, *settings) }
	}
	if set, err := b.gateways(nil, nil); err == nil {
		probes[""] = func() []error { return set.Probe(ctx) } // they name themselves
	}
	return runProbes(probes)
}

// runProbes runs them all at once, so that a silent server uses up no other's time.
func runProbes(probes map[string]func() []error) []error {
	found := make([][]error, len(probes))
	var running sync.WaitGroup
	for i, path := range slices.Sorted(maps.Keys(probes)) {
		running.Go(func() {
			for _, err := range protocol.Causes(errors.Join(probes[path]()...)) {
				// A database driver gives a line for each attempt.
				text := strings.Join(slices.Compact(strings.Split(err.Error(), "\n\t")), " ")
				text = strings.ReplaceAll(text, context.DeadlineExceeded.Error(), "no answer in time")
				if text != err.Error() {
					err = errors.New(text)
				}
				if path != "" {
					err = protocol.OptionsAt(path, err)
				}
				found[i] = append(found[i], err)
			}
		})
	}
	running.Wait()
	return slices.Concat(found...)
}

// destinations returns those that the config's ingestors name on a transport.
func (c *Config) destinations(transport, fallback string) (names []string) {
	for _, spec := range c.Ingestors {
		name := cmp.Or(spec.Destination, spec.Match.Stream)
		if cmp.Or(spec.Transport, fallback) == transport && name != "" && !strings.ContainsAny(name, "*?") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
