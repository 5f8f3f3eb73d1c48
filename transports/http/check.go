package http

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"golang.org/x/net/http/httpguts"

	"headgate/protocol"
)

const (
	codeRefused     = "refused_by_validator"
	codeDestination = "invalid_destination"
)

// Check asks the validate URL, if there is one, about each batch of the records.
func (t *transport) Check(ctx context.Context, destination string, records []protocol.Record) ([]protocol.Problem, error) {
	if !httpguts.ValidHeaderFieldValue(destination) {
		return []protocol.Problem{*protocol.Problemf(codeDestination, "the destination %q cannot be sent in an HTTP header", destination)}, nil
	}
	var problems []protocol.Problem
	for t.ValidateURL != "" && len(records) > 0 {
		n := t.batchSize(records, t.MaxRecords)
		found, err := t.validate(ctx, destination, records[:n])
		if err != nil {
			return nil, err
		}
		problems, records = append(problems, found...), records[n:]
	}
	return problems, nil
}

func (t *transport) validate(ctx context.Context, destination string, batch []protocol.Record) ([]protocol.Problem, error) {
	var body []byte
	for i := range batch {
		var err error
		if body, err = t.appendLine(ctx, body, &batch[i]); err != nil {
			return nil, err
		}
	}
	reply, err := t.call(ctx, http.MethodPost, t.ValidateURL, batchHeader(destination), body)
	switch {
	case err != nil:
		return nil, err
	case reply.status/100 == 2:
		return nil, nil
	case reply.status != http.StatusUnprocessableEntity:
		return nil, reply.err()
	}

	var verdict struct{ Errors []protocol.Problem }
	if json.Unmarshal(reply.body, &verdict) != nil || len(verdict.Errors) == 0 {
		verdict.Errors = []protocol.Problem{{}}
	}
	var problems []protocol.Problem
	blame := func(line int, p protocol.Problem) {
		// The code is ours, because some codes decide a reply's status.
		problems = append(problems, protocol.Problem{
			Record: new(int(batch[line].Index)), Path: p.Path, Code: codeRefused, Message: p.Message,
		})
	}
	fallback := reply.refusal()
	for _, p := range verdict.Errors {
		p.Message = cmp.Or(p.Message, fallback)
		if p.Record != nil && *p.Record >= 0 && *p.Record < len(batch) {
			blame(*p.Record, p)
			continue
		}
		// An error that names no line is held against them all.
		problems = nil
		for line := range batch {
			blame(line, p)
		}
		break
	}
	return problems, nil
}
