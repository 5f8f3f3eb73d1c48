package actors

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"
	"weak"

	"github.com/asynkron/protoactor-go/actor"

	"headgate/actors/steps"
	"headgate/protocol"
)

// Parts is what ingestors are built from.
type Parts struct {
	Env        protocol.Env
	Transports map[string]protocol.Transport
	// DefaultTransport serves the ingestors that name none.
	DefaultTransport string
	Kinds            map[string]protocol.IngestorKind
	Steps            map[string]protocol.StepKind
}

// ingestor is a running ingestor. Requests hold on to it, so it outlives its place in the roster
// for as long as one that it was asked about is in flight.
type ingestor struct {
	*pipeline
	pid    *actor.PID
	source string
	given  protocol.IngestorSpec // before defaults were filled in
}

// pipeline is what a spec compiles to.
type pipeline struct {
	spec      protocol.IngestorSpec
	logic     protocol.Ingestor // nil if the spec names no kind
	chain     *steps.Chain      // nil without steps
	transport protocol.Transport
	// broken is why a spec from the catalog cannot run on this node. It still joins, and fails
	// what it joins: were it left out, its requests would go somewhere else in silence.
	broken error
}

// Check returns the faults of a spec, each with its path.
func (p *Parts) Check(spec protocol.IngestorSpec) error {
	if spec.Name == protocol.DefaultIngestor {
		return protocol.OptionError("name", "%q is the built-in ingestor's name: choose another", spec.Name)
	}
	return p.compile(spec).broken
}

func (p *Parts) compile(spec protocol.IngestorSpec) *pipeline {
	var errs []error
	fault := func(path, format string, args ...any) {
		errs = append(errs, protocol.OptionError(path, format, args...))
	}
	if err := protocol.CheckStream(spec.Name); err != nil {
		fault("name", "%v", err)
	}
	meta := spec.Match.Meta
	spec.Match.Meta = make(map[string]string, len(meta))
	for name, pattern := range meta {
		spec.Match.Meta[strings.ToLower(name)] = pattern
	}
	if pattern := spec.Match.Stream; pattern != "" && protocol.CheckStream(strings.NewReplacer("*", "a", "?", "a").Replace(pattern)) != nil {
		fault("match.stream", "%.64q can match no stream: a name has letters, digits, '.', '_' and '-', and a pattern also '*' and '?'", pattern)
	}
	if spec.Transport == "" {
		spec.Transport = p.DefaultTransport
	}
	transport, ok := p.Transports[spec.Transport]
	if !ok {
		fault("transport", "no transport is called %.64q; the config declares %s", spec.Transport, listKeys(p.Transports))
	}
	if len(spec.Destination) > 255 || strings.ContainsFunc(spec.Destination, unicode.IsControl) {
		fault("destination", "must have at most 255 bytes, and no control characters")
	}
	if spec.Schema != "" && spec.Format != nil && *spec.Format != protocol.Avro {
		fault("schema", "the format %s uses no schema", spec.Format)
	}
	if slices.Contains(spec.Key, "") {
		fault("key", "a key path must not be empty")
	}

	compiled := &pipeline{spec: spec, transport: transport}
	env := p.Env
	env.Name, env.Logger = spec.Name, env.Logger.With("ingestor", spec.Name)
	var err error
	if kind, ok := p.Kinds[spec.Kind]; ok {
		compiled.logic, err = kind(env, spec.Options)
		errs = append(errs, protocol.OptionsAt("options", err))
	} else if spec.Kind != "" {
		fault("kind", "this build has no kind of ingestor called %.64q; it has %s", spec.Kind, listKeys(p.Kinds))
	} else if len(spec.Options) > 0 && string(spec.Options) != "null" {
		fault("options", "options are for an ingestor written in Go: name its kind")
	}
	if len(spec.Steps) > 0 {
		if compiled.chain, err = steps.Compile(env, p.Steps, spec.Steps); err != nil {
			errs = append(errs, err)
		} else if compiled.chain.Stateful() {
			fault("steps", "a step that remembers events runs only in a gateway: let a gateway of kind stream read this stream")
		}
	}
	compiled.broken = errors.Join(errs...)
	return compiled
}

func listKeys[V any](m map[string]V) string {
	if len(m) == 0 {
		return "none"
	}
	return strings.Join(slices.Sorted(maps.Keys(m)), ", ")
}

func (e *Engine) spawnIngestor(spec protocol.IngestorSpec, source string) *ingestor {
	compiled := e.config.compile(spec)
	i := &ingestor{pipeline: compiled, source: source, given: spec}
	// The actor finds its ingestor through the request's roster and keeps no hold on it, so that
	// it can be stopped when the last such request has gone.
	i.pid = e.spawn(func(message any) { e.receiveAsIngestor(compiled, message) })
	// Weakly, since the system leads back to the ingestor, and a closed engine would never be freed.
	system := weak.Make(e.system)
	runtime.AddCleanup(i, func(id string) {
		if s := system.Value(); s != nil {
			s.Root.Poison(s.NewLocalPID(id))
		}
	}, i.pid.Id)
	return i
}

func (e *Engine) receiveAsIngestor(self *pipeline, message any) {
	switch m := message.(type) {
	case Publish:
		e.answerPublish(self, m.publication)
	case Validate:
		e.workers.run(e, m.share)
	}
}

func (e *Engine) answerPublish(self *pipeline, published *publication) {
	if !slices.ContainsFunc(published.parts, self.matches) {
		e.send(published.supervisor, Ignore{published})
		return
	}
	var ignored []*part
	for _, p := range published.parts {
		if !self.matches(p) {
			ignored = append(ignored, p)
			continue
		}
		sh := &share{part: p, ingestor: p.exchange.roster.byName[self.spec.Name]}
		if sh.deciding = self.logic != nil && !p.exchange.converted; sh.deciding {
			e.send(published.supervisor, considering{sh})
			e.workers.run(e, sh)
		} else {
			e.send(published.supervisor, Join{sh})
		}
	}
	if ignored != nil {
		e.send(published.supervisor, Ignore{&publication{parts: ignored}})
	}
}

func (p *pipeline) matches(published *part) bool {
	m := published.metadata
	if m.Ingestor != "" && m.Ingestor != p.spec.Name {
		return false
	}
	if p.spec.Name == protocol.DefaultIngestor {
		// Even by name it takes nothing that another has claimed, or naming it would be a way
		// round that one's checks. A dead letter of its own it does take back.
		return !published.displaced && (m.Ingestor == "" || published.exchange.replay || !published.exchange.roster.claims(m))
	}
	return p.spec.Match.Matches(m)
}

// workers runs what may be slow, on as many goroutines as that takes. A few are kept between
// jobs, since their stacks have grown to the size that conversion needs.
type workers struct {
	jobs    chan *share
	stopped chan struct{}
	idle    atomic.Int32
}

func (w *workers) run(e *Engine, sh *share) {
	select {
	case w.jobs <- sh:
	default:
		go w.work(e, sh)
	}
}

func (w *workers) work(e *Engine, sh *share) {
	const maxIdle = 128
	for sh != nil {
		e.send(sh.part.exchange.trace.supervisor, e.doShare(sh))
		if sh = nil; w.idle.Add(1) <= maxIdle {
			select {
			case sh = <-w.jobs:
			case <-w.stopped:
			}
		}
		w.idle.Add(-1)
	}
}

// doShare runs an ingestor's Join logic or its Validate, and returns its answer.
func (e *Engine) doShare(sh *share) (answer any) {
	deciding := sh.deciding
	defer func() {
		if r := recover(); r != nil {
			e.panicked(fmt.Sprintf("the ingestor %s panicked", sh.ingestor.spec.Name), r)
			sh.failure = protocol.Problemf(protocol.CodeInternal, "the ingestor failed on this request; the server's log has the cause")
			if answer = (Join{sh}); !deciding {
				answer = e.validateShare(sh)
			}
		}
	}()
	switch {
	case !deciding:
		return e.validateShare(sh)
	case sh.ingestor.logic.Join(sh.part.metadata):
		return Join{sh}
	}
	return declined{sh}
}
