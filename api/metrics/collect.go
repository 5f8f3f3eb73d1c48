package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"headgate/api"
	"headgate/protocol"
)

// family is one metric, without its values.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func describe(name, help string, labels ...string) family {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return family{prometheus.NewDesc("headgate_"+name, help, labels, nil), kind}
}

var (
	buildInfo     = describe("build_info", "Always 1; the label is the server's version.", "version")
	ready         = describe("ready", "1 while the server can take requests.")
	deadLetters   = describe("dead_letters_total", "Dead letters made, at any stage.")
	actorRestarts = describe("actor_restarts_total", "Panics that an actor recovered from.")
	refusals      = describe("refusals_total", "Calls turned away before they were published, by cause.", "code")
	phaseDuration = describe("phase_duration_seconds", "Time in validate (arrival to barrier), commit (barrier to reply) and deliver (arrival to destination).", "phase")

	requests        = describe("requests_total", "Requests, by the outcome of their first reply.", "stream", "ack", "outcome")
	records         = describe("records_total", "Records in those requests.", "stream", "ack", "outcome")
	skippedRecords  = describe("skipped_records_total", "Invalid records that were left out and made dead letters.", "stream")
	droppedFields   = describe("dropped_fields_total", "Unknown fields dropped by relaxed validation, each counted once a request.", "stream")
	requestDuration = describe("request_duration_seconds", "Time from a request's arrival to its first reply, refusals aside.", "stream")

	backlogRecords = describe("backlog_records", "Records that wait for a destination.", "transport", "destination")
	backlogBytes   = describe("backlog_bytes", "Bytes that wait for a destination.", "transport", "destination")
	backlogAge     = describe("backlog_age_seconds", "How long the oldest record has waited for a destination.", "transport", "destination")
	paused         = describe("destination_paused", "1 while a destination fails and is being retried.", "transport", "destination")
	delivered      = describe("delivered_records_total", "Records that a destination confirmed.", "transport", "destination")
	deadLettered   = describe("dead_lettered_records_total", "Records that a destination refused for good.", "transport", "destination")

	gatewayEvents      = describe("gateway_events_total", "Events that a gateway took from its source.", "gateway", "stream")
	gatewayDeadLetters = describe("gateway_dead_letters_total", "Events of a gateway that became dead letters.", "gateway", "stream")
	gatewayLag         = describe("gateway_lag", "How far a gateway is behind, in its source's unit; absent if it cannot tell.", "gateway", "stream")
	gatewayState       = describe("gateway_state", "1 for the state that a gateway is in, else 0.", "gateway", "stream", "state")
)

// scrape collects what one caller may see.
type scrape struct {
	*Metrics
	Sources
	caller *api.Caller
}

// Describe sends nothing: a scrape's registry holds no other collector to clash with.
func (scrape) Describe(chan<- *prometheus.Desc) {}

func (s scrape) Collect(out chan<- prometheus.Metric) {
	if s.caller.SeesAll() {
		s.collectServer(out)
	}
	s.collectStreams(out)
	s.collectDestinations(out)
	s.collectGateways(out)
}

// sees keeps from a bound token what is counted for many streams together.
func sees(caller *api.Caller, label string) bool {
	return caller.SeesAll() || label != other && caller.Sees(label)
}

func (s scrape) collectServer(out sink) {
	out.put(buildInfo, 1, s.Version)
	out.put(ready, oneIf(s.Engine.Ready() == nil))
	out.put(deadLetters, float64(s.Journal.LettersMade()))
	out.put(actorRestarts, float64(s.Engine.Panics()))
	for code, n := range s.refusals.all() {
		out.put(refusals, float64(n.Load()), code)
	}
	out.putHistogram(phaseDuration, &s.validate, "validate")
	out.putHistogram(phaseDuration, &s.commit, "commit")
	out.putHistogram(phaseDuration, &s.deliver, "deliver")
}

func (s scrape) collectStreams(out sink) {
	for stream, counts := range s.streams.all() {
		if !sees(s.caller, stream) {
			continue
		}
		for _, ack := range acks {
			row := &counts.by[ack]
			used := false
			for i := range row {
				used = used || row[i].requests.Load() > 0
			}
			// An ack in use has every outcome, at zero: rate() misses a series' first step.
			for i := 0; used && i < len(row); i++ {
				out.put(requests, float64(row[i].requests.Load()), stream, ack.String(), string(outcomes[i]))
				out.put(records, float64(row[i].records.Load()), stream, ack.String(), string(outcomes[i]))
			}
		}
		out.put(skippedRecords, float64(counts.skipped.Load()), stream)
		out.put(droppedFields, float64(counts.dropped.Load()), stream)
		out.putHistogram(requestDuration, &counts.latency, stream)
	}
}

func (s scrape) collectDestinations(out sink) {
	sums := map[[2]string]protocol.DestinationStatus{}
	for _, d := range s.Engine.Destinations() {
		label := strings.ToValidUTF8(d.Destination, "?")
		if s.destinations.get(d.Transport+"\x00"+label, true) == &s.destinations.rest {
			label = other
		}
		if !sees(s.caller, label) {
			continue
		}
		key := [2]string{d.Transport, label}
		sum := sums[key]
		sum.Backlog += d.Backlog
		sum.BacklogBytes += d.BacklogBytes
		sum.BacklogSeconds = max(sum.BacklogSeconds, d.BacklogSeconds)
		sum.Delivered += d.Delivered
		sum.DeadLettered += d.DeadLettered
		if d.State == "paused" {
			sum.State = d.State
		}
		sums[key] = sum
	}
	for key, d := range sums {
		out.put(backlogRecords, float64(d.Backlog), key[:]...)
		out.put(backlogBytes, float64(d.BacklogBytes), key[:]...)
		out.put(backlogAge, d.BacklogSeconds, key[:]...)
		out.put(paused, oneIf(d.State == "paused"), key[:]...)
		out.put(delivered, float64(d.Delivered), key[:]...)
		out.put(deadLettered, float64(d.DeadLettered), key[:]...)
	}
}

func (s scrape) collectGateways(out sink) {
	for _, g := range s.Gateways.Statuses() {
		if !s.caller.Sees(g.Stream) {
			continue
		}
		out.put(gatewayEvents, float64(g.Events), g.Name, g.Stream)
		out.put(gatewayDeadLetters, float64(g.DeadLetters), g.Name, g.Stream)
		if g.Lag >= 0 {
			out.put(gatewayLag, float64(g.Lag), g.Name, g.Stream)
		}
		for _, state := range []string{"running", "paused", "finished"} {
			out.put(gatewayState, oneIf(g.State == state), g.Name, g.Stream, state)
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

type sink chan<- prometheus.Metric

func (out sink) put(f family, value float64, labels ...string) {
	out <- prometheus.MustNewConstMetric(f.desc, f.kind, value, labels...)
}

func (out sink) putHistogram(f family, h *histogram, label string) {
	var count uint64
	upTo := make(map[float64]uint64, len(bounds))
	for i, n := range h.buckets() {
		if count += n; i < len(bounds) {
			upTo[bounds[i].Seconds()] = count
		}
	}
	out <- prometheus.MustNewConstHistogram(f.desc, count, float64(h.micros.Load())/1e6, upTo, label)
}
