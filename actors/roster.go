package actors

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"headgate/protocol"
)

// Where an ingestor's spec came from.
const (
	builtIn     = "built-in"
	fromConfig  = "config"
	fromCatalog = "catalog"
)

// maxIngestors bounds the roster, since every request is published to all of it.
const maxIngestors = 2000

// roster is the ingestors at one moment. It never changes: a request keeps the one it began with.
type roster struct {
	ingestors []*ingestor // all but the default one
	fallback  *ingestor   // the default one, or nil
	byName    map[string]*ingestor
	names     []string
	hasTaps   bool
}

func newRoster(all []*ingestor) *roster {
	r := &roster{byName: map[string]*ingestor{}}
	for _, i := range all {
		if i.source == builtIn {
			r.fallback = i
		} else {
			r.ingestors = append(r.ingestors, i)
		}
		r.byName[i.spec.Name] = i
		r.names = append(r.names, i.spec.Name)
		r.hasTaps = r.hasTaps || !i.spec.IsRequired()
	}
	return r
}

// claims reports whether the match rule of a required ingestor, other than the default, picks m.
func (r *roster) claims(m *protocol.Metadata) bool {
	return slices.ContainsFunc(r.ingestors, func(i *ingestor) bool { return i.spec.IsRequired() && i.spec.Match.Matches(m) })
}

func (e *Engine) startIngestors() error {
	var all []*ingestor
	for n, spec := range e.config.Ingestors {
		i := e.spawnIngestor(spec, fromConfig)
		if i.broken != nil {
			return protocol.OptionsAt(fmt.Sprintf("ingestors[%d]", n), i.broken)
		}
		all = append(all, i)
	}
	if e.config.Default {
		all = append(all, e.spawnIngestor(protocol.IngestorSpec{Name: protocol.DefaultIngestor}, builtIn))
	}
	e.roster.Store(newRoster(all))
	if e.config.Catalog != nil {
		e.config.Catalog.OnIngestors(func(specs []protocol.IngestorSpec) { e.setRegistered(all, specs) })
	}
	return nil
}

// setRegistered replaces the ingestors that come from the catalog.
func (e *Engine) setRegistered(fixed []*ingestor, specs []protocol.IngestorSpec) {
	before := e.roster.Load()
	all := slices.Clone(fixed)
	for _, spec := range specs {
		i := before.byName[spec.Name]
		switch {
		case i != nil && i.source != fromCatalog:
			e.log.Warn("the config file's ingestor is used in place of the registered one of the same name", "ingestor", spec.Name)
			continue
		case i == nil || !reflect.DeepEqual(i.given, spec):
			if i = e.spawnIngestor(spec, fromCatalog); i.broken != nil {
				e.log.Error("a registered ingestor cannot run on this node, and will fail the requests it joins", "ingestor", spec.Name, "error", i.broken)
			}
		}
		all = append(all, i)
	}
	e.roster.Store(newRoster(all))
}

// Ingestors returns the running ingestors.
func (e *Engine) Ingestors() []protocol.IngestorInfo {
	r := e.roster.Load()
	infos := make([]protocol.IngestorInfo, len(r.names))
	for n, name := range r.names {
		i := r.byName[name]
		infos[n] = protocol.IngestorInfo{IngestorSpec: i.spec, Source: i.source}
	}
	return infos
}

// mayChange returns why the ingestor called name is not to be changed at run time.
func (e *Engine) mayChange(name string) error {
	if i := e.roster.Load().byName[name]; i != nil && i.source == fromConfig {
		return protocol.Problemf(protocol.CodeConflict, "the ingestor %q is declared in the config file: change it there", name)
	} else if i != nil && i.source == builtIn {
		return protocol.Problemf(protocol.CodeConflict, "the ingestor %q is built in: set default_ingestor to false in the config file to do without it", name)
	}
	if e.config.Catalog == nil {
		return protocol.Problemf(protocol.CodeConflict, "the catalog is off, so ingestors come only from the config file")
	}
	return nil
}

// PutIngestor registers an ingestor, in place of any of that name, and returns the known streams
// that it takes over from the default one. It is in effect when PutIngestor returns.
func (e *Engine) PutIngestor(ctx context.Context, spec protocol.IngestorSpec) (created bool, takenOver []string, err error) {
	if err := e.mayChange(spec.Name); err != nil {
		return false, nil, err
	}
	if err := e.config.Check(spec); err != nil {
		return false, nil, err
	}
	before := e.roster.Load()
	if before.byName[spec.Name] == nil && len(before.ingestors) >= maxIngestors {
		return false, nil, protocol.Problemf(protocol.CodeConflict, "there are %d ingestors, which is the most there can be", maxIngestors)
	}
	if created, err = e.config.Catalog.PutIngestor(ctx, spec); err != nil || before.fallback == nil || !spec.IsRequired() {
		return created, nil, err
	}
	streams, err := e.Streams(ctx)
	if err != nil && !errors.Is(err, ctx.Err()) {
		e.log.Warn("cannot list the streams that an ingestor takes over", "ingestor", spec.Name, "error", err)
	}
	rule := protocol.Match{Stream: spec.Match.Stream}
	for _, stream := range streams {
		if m := (&protocol.Metadata{Stream: stream.Name}); rule.Matches(m) && !before.claims(m) {
			takenOver = append(takenOver, stream.Name)
		}
	}
	return created, takenOver, nil
}

// DeleteIngestor removes a registered ingestor. What it has journaled is still delivered.
func (e *Engine) DeleteIngestor(ctx context.Context, name string) error {
	if err := e.mayChange(name); err != nil {
		return err
	}
	return e.config.Catalog.DeleteIngestor(ctx, name)
}
