package api

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"headgate/protocol"
	"headgate/schemas"
)

// Submit runs a request whose events lie in body, if the caller may send it: the stream, every
// delete and every event bound for another stream are checked. It always returns a report.
// The body is still the handler's to release. With peers, a request that has an idempotency key
// may run on another node.
func (d *Door) Submit(ctx context.Context, caller *Caller, body *Body, r *protocol.Request) *protocol.Report {
	r.Principal = caller.Name()
	if refusal := d.MayUseSchema(caller, r); refusal != nil {
		return d.Refuse(r, refusal)
	}
	if d.config.Peers != nil && r.IdempotencyKey != "" && !r.DryRun {
		return d.submitToOwner(ctx, caller, body, r)
	}
	return d.submitHere(ctx, caller, body, r, d.engine.Submit)
}

// MayUseSchema refuses a request that names the schema of a stream beyond the caller's bounds,
// since its errors would describe that schema. One that the operator has set for it is allowed.
func (d *Door) MayUseSchema(caller *Caller, r *protocol.Request) *Refusal {
	if r.Schema == "" || caller.SeesAll() {
		return nil
	}
	subject, _, _ := strings.Cut(r.Schema, "@")
	names := func(schema string) bool { return schema == subject || strings.HasPrefix(schema, subject+"@") }
	if caller.Sees(schemas.StreamOf(subject)) || names(caller.template.Schema) ||
		slices.ContainsFunc(d.engine.Ingestors(), func(in protocol.IngestorInfo) bool {
			return names(in.Schema) && in.Match.Matches(&r.Metadata)
		}) {
		return nil
	}
	return refuse(codeForbidden, "the token %q may not use the subject %.300q: add it to the token's streams, less -key or -value", caller.Name(), subject)
}

func (d *Door) submitHere(ctx context.Context, caller *Caller, body *Body, r *protocol.Request,
	run func(context.Context, *protocol.Request) *protocol.Report,
) *protocol.Report {
	var opened unwrapped
	if r.Envelope != protocol.NoEnvelope {
		opened = unwrap(r)
	}
	if refusal := d.check(caller, r); refusal != nil {
		report := d.Refuse(r, refusal)
		opened.renumber(report)
		return report
	}
	report := run(ctx, r)
	body.retained = body.retained || r.Retained
	report.Records += opened.skipped
	report.Filtered += opened.skipped
	opened.renumber(report)
	return report
}

// Refuse records a request that was turned away, so that watchers see it, and returns its report.
func (d *Door) Refuse(r *protocol.Request, refusal *Refusal) *protocol.Report {
	if protocol.CheckStream(r.Stream) != nil {
		r.Stream = "" // it would reach metrics and terminals
	}
	report := d.engine.Refuse(&r.Metadata, refusal.Problem)
	if refusal.Status == http.StatusServiceUnavailable {
		report.Outcome = protocol.NotProduced
	}
	return report
}

func checkStream(stream string) *Refusal {
	if stream == "" {
		return refuse(codeBadStream, "name a stream: post to /v1/ingest/STREAM, or set the Headgate-Stream header")
	}
	if err := protocol.CheckStream(stream); err != nil {
		return refuse(codeBadStream, "the stream: %v", err)
	}
	return nil
}

// maxRepeatedMeta bounds a request's metadata times its records, which its body's size does not.
const maxRepeatedMeta = 64 << 20

func (d *Door) check(caller *Caller, r *protocol.Request) *Refusal {
	if refusal := checkStream(r.Stream); refusal != nil {
		return refusal
	}
	if len(r.Events) > d.limits.MaxRecords {
		return d.tooMany()
	}
	size := len(r.Key)
	for _, h := range r.Meta {
		size += len(h.Name) + len(h.Value)
	}
	if size > int(d.limits.MaxMeta) {
		return refuse(codeMetadataTooLarge, "the key and free metadata are larger than %s together (limits.max_meta_bytes)", d.limits.MaxMeta)
	}
	size += len(r.Schema) + len(r.TimestampPath) // a dead letter has these too
	for _, path := range r.KeyPaths {
		size += len(path)
	}
	if size*len(r.Events) > maxRepeatedMeta {
		return refuse(codeTooManyRecords, "the request's metadata is stored with each record, and would come to more than %s: send up to %d records at a time",
			protocol.Size(maxRepeatedMeta), maxRepeatedMeta/size)
	}
	if caller.Can(CanAdmin) && caller.SeesAll() {
		return nil
	}
	if len(r.Events) == 0 || !caller.Sees(r.Stream) {
		return caller.May(CanIngest, r.Stream)
	}
	mayIngest, mayDelete := caller.Can(CanIngest), caller.Can(CanDelete)
	for i := range r.Events {
		e := &r.Events[i]
		need, may := CanIngest, mayIngest
		if e.Op == protocol.Delete {
			need, may = CanDelete, mayDelete
		}
		if !may || e.Stream != "" && !caller.Sees(e.Stream) {
			refusal := caller.May(need, e.Stream)
			refusal.Record = new(i)
			return refusal
		}
	}
	return nil
}

func (d *Door) tooMany() *Refusal {
	return refuse(codeTooManyRecords, "the request has more than %d records (limits.max_records): send it in smaller batches", d.limits.MaxRecords)
}

// unwrapped is what is needed to describe a request as it was before its envelopes were opened.
type unwrapped struct {
	skipped int
	places  []int // of each event's envelope in the body
}

// unwrap opens envelopes here and not in the engine, which cannot see tokens.
func unwrap(r *protocol.Request) (u unwrapped) {
	for i := range r.Events {
		r.Events[i].Index = int32(i)
	}
	r.Events, u.skipped = protocol.Unwrap(&r.Metadata, r.Events)
	r.Envelope = protocol.NoEnvelope
	u.places = make([]int, len(r.Events))
	for i := range r.Events {
		u.places[i], r.Events[i].Index = int(r.Events[i].Index), int32(i)
	}
	return u
}

// renumber makes a report count records as their sender does.
func (u unwrapped) renumber(report *protocol.Report) {
	if u.places == nil {
		return
	}
	report.Errors = slices.Clone(report.Errors) // the engine's log may share them
	for i, p := range report.Errors {
		if p.Record != nil && *p.Record < len(u.places) {
			report.Errors[i].Record = &u.places[*p.Record]
		}
	}
	for i, p := range report.Preview {
		report.Preview[i].Record = u.places[p.Record]
	}
}
