package headgate

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"headgate/actors"
	"headgate/api"
	"headgate/api/console"
	"headgate/api/hydra"
	"headgate/api/metrics"
	"headgate/api/registry"
	"headgate/api/restproxy"
	"headgate/internal/store"
	"headgate/protocol"
	"headgate/schemas"
	"headgate/transports"
	"headgate/transports/local"
)

// shutdownGrace is how long a stopping server waits for its callers, and then for its
// destinations. What is not delivered by then waits in the journal.
const shutdownGrace = 10 * time.Second

// assemble makes the parts in the order of their needs. Each notes how it is closed.
func (s *Server) assemble(ctx context.Context, b blueprint) error {
	// Transports are made before the registry and the engine that they will use.
	lent := &lentParts{}
	b.env.Schemas, b.env.Streams = lent, lent

	config := b.config
	data, err := store.Open(config.Path(config.DataDir), store.Options{MinFree: int64(config.Journal.MinFreeBytes), Logger: s.log})
	if err != nil {
		return err
	}
	s.onClose(data.Close)
	all, err := b.transports()
	s.onClose(func() error { return closeTransports(all) })
	if err != nil {
		return err
	}
	streams, err := local.New(b.env, data, local.Options{Retention: time.Duration(config.Local.Retention), MaxBytes: int64(config.Local.MaxBytes)})
	if err != nil {
		return err
	}
	all[localName] = streams
	if err := s.openSchemas(ctx, b, data, all); err != nil {
		return err
	}
	lent.Schemas = s.registry
	counts := metrics.New()
	if err := s.startEngine(b, data, all, counts); err != nil {
		return err
	}
	lent.Streams = s.engine
	if s.gateways, err = b.gateways(s.engine, s.engine.State()); err != nil {
		return err
	}
	return s.listen(b, all, counts)
}

type lentParts struct {
	protocol.Schemas
	protocol.Streams
}

func (s *Server) openSchemas(ctx context.Context, b blueprint, data *store.Store, all map[string]protocol.Transport) (err error) {
	if !b.config.Catalog.Off {
		var shared schemas.Log
		if topic := b.sharedLog(all); topic != nil {
			shared = topic
		}
		if s.catalog, err = schemas.OpenCatalog(ctx, data.Log(store.Catalog), shared, s.log); err != nil {
			return err
		}
		s.onClose(func() error { s.catalog.Close(); return nil })
	}
	if s.registry, err = b.outsideRegistry(); err != nil {
		return err
	} else if s.registry == nil {
		s.registry = schemas.NewRegistry(s.catalog)
	}
	s.onClose(func() error { s.registry.Close(); return nil })
	if dir := b.config.Schemas.Dir; dir != "" {
		return s.registry.LoadDir(ctx, b.config.Path(dir))
	}
	return nil
}

func (s *Server) startEngine(b blueprint, data *store.Store, all map[string]protocol.Transport, observer actors.Observer) (err error) {
	config := b.config
	s.journal, err = transports.Open(transports.Config{
		Store: data, Transports: all, Schemas: s.registry, Logger: s.log,
		MaxBytes: int64(config.Journal.MaxBytes), MaxDestinationBytes: int64(config.Journal.MaxDestinationBytes),
		Hold: func(transport string) error {
			if transport != kafkaName || config.Schemas.Registry != nil {
				return nil
			}
			return s.catalog.Confirmed()
		},
	})
	if err != nil {
		return err
	}
	s.engine, err = actors.New(actors.Config{
		Parts: b.parts(all), Store: data, Journal: s.journal, Registry: s.registry, Catalog: s.catalog,
		Ingestors: config.Ingestors, Default: config.DefaultIngestor, Observer: observer,
		MaxRequests: config.Admission.MaxRequests, MaxBytes: int64(config.Admission.MaxBytes), Keep: config.Outcomes.Keep,
	})
	if err != nil {
		return err
	}
	s.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownGrace)
		defer cancel()
		s.engine.Close(ctx)
		return nil
	})
	return nil
}

func (s *Server) listen(b blueprint, all map[string]protocol.Transport, counts *metrics.Metrics) error {
	config := b.config
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return fmt.Errorf("cannot listen on %s; choose another address with --listen: %w", config.Listen, err)
	}
	s.listener = listener
	s.onClose(func() error { _ = listener.Close(); return nil }) // closed already, if it has served
	others, err := s.joinPeers(b)
	if err != nil {
		return err
	}
	door, err := api.New(api.Config{
		Engine: s.engine, Gateways: s.gateways, Schemas: s.registry, Tokens: config.Tokens, Defaults: config.Defaults,
		Limits: config.Limits, NoAuth: config.NoAuth, Node: config.Node, Version: s.options.Version, Logger: s.log,
		TurnedAway: counts.Refused, Peers: others, Keys: s.engine,
	})
	if err != nil {
		return err
	}
	registry.Mount(door, s.registry)
	restproxy.Mount(door, restproxy.Config{Registry: s.registry, Transports: all, Cluster: b.parts(all).DefaultTransport})
	hydra.Mount(door, s.hydraConfig(b, all))
	if err := console.Mount(door); err != nil {
		return err
	}
	stopSampling := counts.Mount(door, metrics.Sources{Engine: s.engine, Journal: s.journal, Gateways: s.gateways, Version: s.options.Version})
	s.onClose(func() error { stopSampling(); return nil })

	s.http = door.Server()
	if s.http.TLSConfig, err = b.serverTLS(); err != nil {
		return err
	}
	s.http.Protocols = new(http.Protocols)
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetHTTP2(true)
	s.http.Protocols.SetUnencryptedHTTP2(true)
	s.url = "http://" + s.listener.Addr().String()
	if s.http.TLSConfig != nil {
		s.url = "https://" + s.listener.Addr().String()
	}
	return nil
}

func (s *Server) hydraConfig(b blueprint, all map[string]protocol.Transport) hydra.Config {
	config := hydra.Config{Registry: s.registry, Catalog: s.catalog, Version: s.options.Version}
	config.Topics, _ = all[kafkaName].(protocol.Provisioner)
	for name, declared := range b.config.Transports {
		if declared.Kind == kafkaName {
			config.Kafka = append(config.Kafka, name)
		}
	}
	return config
}
