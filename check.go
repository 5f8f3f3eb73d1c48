package headgate

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	"headgate/actors"
	"headgate/actors/gateways"
	"headgate/api"
	"headgate/api/peers"
	"headgate/internal/kafkalog"
	"headgate/protocol"
	"headgate/schemas"
	"headgate/transports/kafka"
)

// The names of the transport that every server has, and of the one that takes its place as the
// default and holds the catalog.
const localName, kafkaName = "local", "kafka"

// blueprint makes the parts that a config declares. None of them does I/O while it is made.
type blueprint struct {
	config *Config
	kinds  *Kinds
	env    protocol.Env
}

func newBlueprint(config *Config, kinds *Kinds, log *slog.Logger) blueprint {
	if kinds == nil {
		kinds = Builtin()
	}
	return blueprint{config, kinds, protocol.Env{Node: config.Node, Dir: config.Dir, Logger: log}}
}

// transports returns the declared transports. One that is at fault is there, but nil.
func (b blueprint) transports() (map[string]protocol.Transport, error) {
	made := map[string]protocol.Transport{localName: nil}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(b.config.Transports)) {
		declared := b.config.Transports[name]
		env := b.env
		env.Name, env.Logger = name, env.Logger.With("transport", name)
		kind, known := b.kinds.Transports[declared.Kind]
		err := protocol.CheckStream(name)
		made[name] = nil
		switch {
		case err != nil:
		case name == localName && declared.Kind == localName && declared.Options.Decode(&struct{}{}) == nil:
		case name == localName || declared.Kind == localName:
			err = errors.New("the transport local is built in; its retention is set under the top-level key local")
		case !known:
			err = protocol.OptionError("kind", "%.64q is not one of %s", declared.Kind, strings.Join(slices.Sorted(maps.Keys(b.kinds.Transports)), ", "))
		default:
			var t protocol.Transport
			if t, err = kind(env, declared.Options); err == nil {
				made[name] = t
				kafka.Reserve(t, b.config.Catalog.Topic)
			}
		}
		errs = append(errs, protocol.OptionsAt("transports."+name, err))
	}
	return made, errors.Join(errs...)
}

func closeTransports(all map[string]protocol.Transport) (err error) {
	for _, t := range all {
		if t != nil {
			err = errors.Join(err, t.Close())
		}
	}
	return err
}

func (b blueprint) parts(transports map[string]protocol.Transport) actors.Parts {
	parts := actors.Parts{Env: b.env, Transports: transports, DefaultTransport: localName, Kinds: b.kinds.Ingestors, Steps: b.kinds.Steps}
	if _, ok := transports[kafkaName]; ok {
		parts.DefaultTransport = kafkaName
	}
	return parts
}

func (b blueprint) gateways(engine gateways.Engine, state protocol.State) (*gateways.Set, error) {
	return gateways.New(gateways.Config{
		Engine: engine, State: state, Env: b.env, Kinds: b.kinds.Gateways, Steps: b.kinds.Steps,
		Specs: b.config.Gateways, Clustered: len(b.config.Peers) > 0,
	})
}

// sharedLog returns the catalog's topic, or nil if the catalog is not in Kafka.
func (b blueprint) sharedLog(transports map[string]protocol.Transport) *kafkalog.Log {
	brokers, connection, ok := kafka.Connection(transports[kafkaName])
	if !ok || b.config.Catalog.Off {
		return nil
	}
	return kafkalog.New(brokers, connection, kafkalog.Options{
		Topic: b.config.Catalog.Topic,
		// With an outside registry the catalog hands out no ids.
		IgnoreSchemasTopic: b.config.Catalog.IgnoreSchemasTopic || b.config.Schemas.Registry != nil,
	})
}

// outsideRegistry returns the config's registry, or nil if it names none.
func (b blueprint) outsideRegistry() (*schemas.Registry, error) {
	declared := b.config.Schemas.Registry
	if declared == nil || declared.URL == "" {
		return nil, nil
	}
	remote := schemas.RemoteConfig{URL: declared.URL, Username: declared.Username, Password: declared.Password}
	if declared.TLS != nil {
		var err error
		if remote.TLS, err = declared.TLS.Load(b.env); err != nil {
			return nil, protocol.OptionsAt("schemas.registry", err)
		}
	}
	registry, err := schemas.NewRemoteRegistry(remote, b.env.Logger)
	return registry, protocol.OptionsAt("schemas.registry", err)
}

// serverTLS returns nil for plain HTTP.
func (b blueprint) serverTLS() (*tls.Config, error) {
	files := b.config.TLS
	if files.CertFile == "" || files.KeyFile == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(b.config.Path(files.CertFile), b.config.Path(files.KeyFile))
	if err != nil {
		return nil, protocol.OptionsAt("tls", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}, nil
}

// Check returns every fault of a config that can be found without reaching another server. Each
// is a [protocol.Problem] with its path; see [Config.Explain]. Nil kinds are the built-in ones.
func Check(config *Config, kinds *Kinds) error {
	b := newBlueprint(config, kinds, slog.New(slog.DiscardHandler))
	errs := []error{
		config.checkSettings(), api.CheckTokens(config.Tokens), config.checkExposure(),
		protocol.OptionsAt("defaults", config.Defaults.Check()), config.Limits.Check(),
	}
	if config.Catalog.Off && config.Schemas.Registry == nil {
		errs = append(errs, protocol.OptionError("catalog", "with the catalog off, schemas need an outside registry: set schemas.registry"))
	}
	_, err := b.serverTLS()
	errs = append(errs, err)
	registry, err := b.outsideRegistry()
	if errs = append(errs, err); registry != nil {
		registry.Close()
	}
	transports, err := b.transports()
	errs = append(errs, err, closeTransports(transports))

	parts, named := b.parts(transports), map[string]bool{}
	for i, spec := range config.Ingestors {
		at := fmt.Sprintf("ingestors[%d]", i)
		if errs = append(errs, protocol.OptionsAt(at, parts.Check(spec))); named[spec.Name] {
			errs = append(errs, protocol.OptionError(at+".name", "an earlier ingestor is called %q too", spec.Name))
		}
		named[spec.Name] = true
	}
	_, err = b.gateways(nil, nil)
	return errors.Join(append(errs, err)...)
}

// checkExposure refuses to open a server that has no tokens to the network by accident.
func (c *Config) checkExposure() error {
	host, _, err := net.SplitHostPort(c.Listen)
	if err != nil || len(c.Tokens) > 0 || c.NoAuth || host == "localhost" || net.ParseIP(host).IsLoopback() {
		return nil
	}
	return protocol.OptionError("listen", "%s is open to other machines, and there are no tokens: declare tokens, or pass --no-auth to let anyone in", c.Listen)
}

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
