package hydra

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"headgate/api"
	"headgate/internal/jsonscan"
	"headgate/protocol"
)

// result is Hydra's report on one payload.
type result struct {
	status   int
	entries  []entry
	ignored  string   // why no ingestor joined
	requests []string // the IDs of the requests that it became
}

// entry is what one ingestor did with a payload.
type entry struct {
	name    string
	code    int
	message string
}

const heldBack = "Valid, but not written: another ingestor failed."

// add takes in what a target's report says of one of its records.
func (r *result) add(d *dialect, t *target, report *protocol.Report, record int) {
	r.requests = append(r.requests, report.ID.String())
	if len(report.Errors) > 0 && report.Errors[0].Code == protocol.CodeNoIngestor {
		r.ignored = report.Errors[0].Message
		r.worsen(http.StatusNotFound)
		return
	}
	before := len(r.entries)
	for i := range report.Ingestors {
		if share := &report.Ingestors[i]; share.Required {
			e := judge(report, share.Name, share.Outcome, record)
			if d.standsForStore(t, share) && !r.has(t.store.name) {
				e.name = t.store.name
			}
			r.put(e)
		}
	}
	// A request may fail before any ingestor has judged it, or through none of them.
	whole := judge(report, "", report.Outcome, record)
	blamed := slices.ContainsFunc(r.entries[before:], func(e entry) bool { return e.code != http.StatusOK && e.code != http.StatusFailedDependency })
	if len(r.entries) == before {
		whole.name = t.store.name
		r.put(whole)
	} else if !blamed && report.Outcome != protocol.Partial {
		for i := before; i < len(r.entries); i++ {
			r.entries[i].code, r.entries[i].message = whole.code, whole.message
		}
		r.worsen(whole.code)
	}
}

// standsForStore reports whether clients know an ingestor by the name of Hydra's.
func (d *dialect) standsForStore(t *target, share *protocol.IngestorReport) bool {
	if strings.Contains(share.Name, "/") { // a step's clone, bound for another stream
		return false
	}
	return t.store != kafkaStore || share.Name == protocol.DefaultIngestor || slices.Contains(d.Kafka, share.Transport)
}

func (r *result) has(name string) bool {
	return slices.ContainsFunc(r.entries, func(e entry) bool { return e.name == name })
}

func (r *result) put(e entry) {
	for r.has(e.name) { // an operator may have named an ingestor after one of Hydra's
		e.name += "_"
	}
	r.entries = append(r.entries, e)
	r.worsen(e.code)
}

// worsen makes the status that of the first failure, unless some write is in doubt.
func (r *result) worsen(code int) {
	if code == http.StatusFailedDependency {
		code = http.StatusOK // another entry has the cause
	}
	if r.status == 0 || r.status == http.StatusOK || code == http.StatusRequestTimeout {
		r.status = code
	}
}

// judge translates an outcome: one ingestor's, or with no name the request's.
func judge(report *protocol.Report, name string, outcome protocol.Outcome, record int) entry {
	if outcome == protocol.Produced || outcome == protocol.Accepted {
		return entry{name, http.StatusOK, "OK"}
	}
	var problems []protocol.Problem
	for _, p := range report.Errors {
		if (name == "" || p.Ingestor == "" || p.Ingestor == name) && (p.Record == nil || *p.Record == record) {
			problems = append(problems, p)
		}
	}
	e := entry{name, http.StatusServiceUnavailable, cmp.Or(describe(problems), "Unknown error.")}
	switch {
	case outcome == protocol.Valid:
		e.code, e.message = http.StatusFailedDependency, heldBack
	case outcome == protocol.Refused:
		e.code = api.Status(report)
		if e.code == http.StatusNotFound { // the payload's schema is missing, and not the route
			e.code = http.StatusBadRequest
		}
	case slices.ContainsFunc(problems, func(p protocol.Problem) bool { return p.Code == "record_too_large" }):
		e.code = http.StatusRequestEntityTooLarge
	case outcome == protocol.Invalid || outcome == protocol.Ignored:
		e.code = http.StatusBadRequest
	case outcome == protocol.Partial && problems == nil && len(report.Errors) < protocol.MaxProblems:
		e.code, e.message = http.StatusOK, "OK" // the store refused other records of the batch
	case outcome == protocol.Unknown || outcome == protocol.Partial && problems == nil:
		e.code, e.message = http.StatusRequestTimeout, "Request Timeout"
	}
	return e
}

// describe joins problems into one message, each with its path.
func describe(problems []protocol.Problem) string {
	messages := make([]string, len(problems))
	for i, p := range problems {
		messages[i] = p.Error()
	}
	return strings.Join(messages, "; ")
}

func (r *result) appendJSON(dst []byte, correlationID string) []byte {
	dst = jsonscan.AppendString(append(dst, `{"correlationId":`...), correlationID)
	dst = append(dst, `,"ingestors":{`...)
	for i, e := range r.entries {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(jsonscan.AppendString(dst, e.name), `:{"code":`...)
		dst = append(strconv.AppendInt(dst, int64(e.code), 10), `,"message":`...)
		dst = append(jsonscan.AppendString(dst, e.message), '}')
	}
	return append(dst, "}}"...)
}
