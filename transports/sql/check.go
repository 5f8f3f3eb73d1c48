package sql

import (
	"context"

	"headgate/internal/jsonscan"
	"headgate/protocol"
)

const (
	codeDestination = "invalid_destination"
	codeColumn      = "invalid_column"
	codeNotARow     = "not_a_row"
	codeNoKey       = "missing_key"
)

// Check refuses what no table could take. It never asks the database, so it works in an outage.
func (t *transport) Check(ctx context.Context, destination string, records []protocol.Record) ([]protocol.Problem, error) {
	if err := checkTableName(destination); err != nil {
		return []protocol.Problem{{Code: codeDestination, Message: err.Error()}}, nil
	}
	var problems []protocol.Problem
	seen := fieldNames{}
	for i := range records {
		r := &records[i]
		p, err := t.check(ctx, r, seen)
		if err != nil {
			return nil, err
		}
		if p != nil {
			problems = append(problems, *p)
			problems[len(problems)-1].Record = new(int(r.Index))
		}
	}
	return problems, nil
}

func (t *transport) check(ctx context.Context, r *protocol.Record, seen fieldNames) (p *protocol.Problem, err error) {
	switch {
	case r.Op != protocol.Add && r.Key == nil:
		return protocol.Problemf(codeNoKey, "a table needs a key to %s a row", r.Op), nil
	case r.Op == protocol.Delete:
		return nil, nil
	case r.Format == protocol.Avro:
		l, err := t.layoutOf(ctx, r)
		if err != nil {
			return nil, err
		}
		return l.problem, nil
	case r.Format != protocol.JSON:
		return protocol.Problemf(codeNotARow, "a table takes the formats avro and json, not %s", r.Format), nil
	}
	clear(seen)
	if jsonscan.Members(r.Value, func(name, _ []byte) bool {
		p = seen.add(string(name))
		return p == nil
	}) != nil {
		p = protocol.Problemf(codeNotARow, "a table takes JSON objects, whose fields become its columns")
	}
	return p, nil
}
