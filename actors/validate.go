package actors

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"headgate/actors/steps"
	"headgate/protocol"
	"headgate/schemas"
	"headgate/transports"
)

// validation is one run of Validate: the ingestor's own logic, its steps, conversion, and the
// transport's check.
//
// An event stands or falls whole. If anything made from it fails, all that was made from it is
// left out and the dead letter holds the event as it came, so that a replay repeats nothing.
type validation struct {
	*share
	engine *Engine
	// failed holds the failures of events, by Index.
	failed map[int32][]protocol.Failure
	// listed counts the failures seen, to stop once a report could list no more.
	listed int
}

// validateShare returns the ingestor's answer to Validate.
func (e *Engine) validateShare(sh *share) any {
	sh.findings, sh.batch = findings{}, nil
	v := validation{share: sh, engine: e}
	err := sh.failure
	if err == nil {
		err = v.run(sh.part.exchange.ctx)
	}
	if err != nil {
		v.failWhole(err)
	}
	v.conclude()
	if sh.verdict != "" {
		return InvalidRequest{sh}
	}
	return ValidRequest{sh}
}

func (v *validation) address() transports.Address {
	spec := &v.ingestor.spec
	return transports.Address{Transport: spec.Transport, Destination: cmp.Or(spec.Destination, v.part.metadata.Stream)}
}

// skips reports whether invalid events become dead letters.
func (v *validation) skips() bool { return v.isTap() || v.part.metadata.OnInvalid == protocol.Skip }

func (v *validation) run(ctx context.Context) error {
	if broken := v.ingestor.broken; broken != nil {
		return fmt.Errorf("the ingestor cannot run on this node: %w", broken)
	}
	if v.isTap() {
		if err := v.engine.config.Journal.Room(v.address()); err != nil {
			return err
		}
	}
	events, err := v.reshape(ctx)
	if err != nil || len(events) == 0 {
		return err
	}
	if err := v.convert(ctx, events); err != nil || len(v.batch.Records) == 0 {
		return err
	}
	problems, err := v.ingestor.transport.Check(ctx, v.batch.Destination, v.batch.Records)
	for _, p := range problems {
		if p.Record == nil {
			return &refusal{p}
		}
		v.fail(int32(*p.Record), protocol.Failure{Source: v.batch.Transport, Problem: p})
	}
	return err
}

// refusal is a fault of the request as a whole, which a retry will not mend.
type refusal struct{ problem protocol.Problem }

func (r *refusal) Error() string { return r.problem.Error() }

func (v *validation) fail(index int32, failures ...protocol.Failure) {
	if v.failed == nil {
		v.failed = map[int32][]protocol.Failure{}
	}
	if len(v.failed[index]) < protocol.MaxProblems {
		v.failed[index] = append(v.failed[index], failures...)
	}
	v.listed += len(failures)
}

// reshape runs the ingestor's logic and steps, and returns the events left to convert.
func (v *validation) reshape(ctx context.Context) (_ []protocol.Event, err error) {
	i, m, events := v.ingestor, v.part.metadata, v.part.events
	if v.part.exchange.converted && !v.part.forwarded || i.logic == nil && i.chain == nil {
		return events, nil
	}
	if i.logic != nil {
		events = slices.Clone(events)
		if err := i.logic.Validate(ctx, m, events); err != nil {
			return nil, err
		}
	}
	if i.chain != nil {
		if events, v.filtered, err = i.chain.Run(steps.WithMetadata(ctx, m), make([]protocol.Event, 0, len(events)), events); err != nil {
			return nil, err
		}
	}
	kept := events[:0]
	for n := range events {
		e := &events[n]
		switch failures := e.Failures(); {
		case len(failures) > 0 && failures[0].Code == protocol.CodeTTLExpired && (v.part.forwarded || e.Stream != ""):
			// The end of a loop of clones is no fault of the request that began it.
			v.addLetter(e, true)
		case len(failures) > 0:
			v.fail(e.Index, failures...)
		case e.Stream != "":
			v.forwards = append(v.forwards, *e)
		default:
			kept = append(kept, *e)
		}
	}
	return kept, nil
}

// conversion joins what the request asks for with what the ingestor insists on.
func (v *validation) conversion(ctx context.Context) (schemas.Conversion, error) {
	spec, m := &v.ingestor.spec, v.part.metadata
	c := schemas.Conversion{
		Stream: m.Stream, Schema: m.Schema, SchemaID: m.SchemaID, KeyPaths: m.KeyPaths, TimePath: m.TimestampPath,
		Validation: m.Validation, Encoding: m.Encoding,
	}
	if spec.Schema != "" {
		// A sender may still pin a version of the ingestor's subject.
		if subject, _, _ := strings.Cut(m.Schema, "@"); subject != spec.Schema {
			c.Schema = spec.Schema
		}
		c.SchemaID = 0
	}
	if len(spec.Key) > 0 {
		c.KeyPaths = spec.Key
	}
	switch {
	case spec.Format != nil:
		c.Format = *spec.Format
	case m.Format != nil && *m.Format != protocol.Avro:
		c.Format = *m.Format
		if spec.AllowUnchecked {
			break
		}
		if checked, err := v.engine.hasSchema(ctx, m.Stream); err != nil {
			return c, err
		} else if checked || spec.Schema != "" {
			return c, &refusal{*protocol.Problemf("unchecked_format",
				"the stream %q has a schema, so it takes no values in the format %s, unless its ingestor sets allow_unchecked", m.Stream, c.Format)}
		}
	}
	return c, nil
}

func (e *Engine) hasSchema(ctx context.Context, stream string) (bool, error) {
	return e.config.Registry.Has(ctx, stream+"-value")
}

// mayCreate reports whether a missing destination may be made: the stream has a schema, or an
// ingestor names it exactly. A mistyped stream then creates nothing.
func (v *validation) mayCreate(ctx context.Context, c *schemas.Conversion) bool {
	spec := &v.ingestor.spec
	if c.Format == protocol.Avro && c.Schema == "" && c.SchemaID == 0 || spec.Destination != "" || spec.Match.Stream == c.Stream {
		return true
	}
	has, _ := v.engine.hasSchema(ctx, c.Stream) // if that cannot be known, it is not created
	return has
}

func (v *validation) convert(ctx context.Context, events []protocol.Event) error {
	conversion, err := v.conversion(ctx)
	if err != nil {
		return err
	}
	converter, err := v.engine.config.Registry.Converter(ctx, conversion)
	if err != nil {
		return err
	}
	defer converter.Release()

	x, m := v.part.exchange, v.part.metadata
	size := 128 + len(m.Key)
	for i := range events {
		size += len(events[i].Data) + len(events[i].Key)
	}
	b := transports.NewBatch(size)
	v.batch, b.Records = b, slices.Grow(b.Records, len(events))
	own := func(key []byte) []byte { // the batch outlives the request's bytes
		if key == nil {
			return nil
		}
		b.Bytes = append(b.Bytes, key...)
		return slices.Clip(b.Bytes[len(b.Bytes)-len(key):])
	}
	shared, now := own(m.Key), x.trace.start.UnixMilli()
	ownsKey := len(v.ingestor.spec.Key) > 0 && !x.converted
	for i := range events {
		e := &events[i]
		b.Records = append(b.Records, protocol.Record{Origin: &b.Origin, ID: e.ID, Headers: e.Headers, Time: now, Partition: -1, Index: e.Index, Op: e.Op})
		r := &b.Records[len(b.Records)-1]
		if !ownsKey || e.Op == protocol.Delete && len(e.Data) == 0 {
			if r.Key = own(e.Key); r.Key == nil {
				r.Key = shared
			}
		}
		if e.HasTime {
			r.Time = e.Time
		}
		if e.HasPartition {
			r.Partition = e.Partition
		}
		var problems []protocol.Problem
		if b.Bytes, problems, err = converter.Convert(ctx, b.Bytes, e, r); err != nil {
			return err
		}
		if problems == nil {
			continue
		}
		b.Records = b.Records[:len(b.Records)-1]
		for _, p := range problems {
			v.fail(e.Index, protocol.Failure{Source: v.ingestor.spec.Name, Problem: p})
		}
		if v.listed >= protocol.MaxProblems && !v.skips() {
			break
		}
	}
	b.Address, b.Name, b.Events, b.Tap = v.address(), v.name(), x.trace.records, v.isTap()
	b.Watcher, b.Positions = x.trace, x.request.Positions
	b.Origin = protocol.Origin{
		Request: x.trace.id, Stream: m.Stream, Ingestor: v.ingestor.spec.Name, Principal: m.Principal, Ack: m.Ack,
		Format: conversion.Format, SchemaID: converter.SchemaID(), KeyPaths: converter.KeyPaths(), Meta: m.Meta,
		Create: v.mayCreate(ctx, &conversion),
	}
	v.schemas, v.dropped = converter.Used(), converter.Dropped()
	return nil
}
