package headgate

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"headgate/actors"
	"headgate/actors/gateways"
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
