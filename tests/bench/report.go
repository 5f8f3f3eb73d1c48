//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// A metric is one figure of a sample.
type metric int

const (
	perSecond metric = iota // records
	perCPU                  // records for each second of the server's CPU
	p50                     // seconds; 0 where there are no requests
	p99
	memory  // bytes
	refused // requests
	metrics
)

func (m metric) String() string {
	return [metrics]string{"records/s", "records/CPU-s", "p50", "p99", "peak memory", "refused"}[m]
}

func (m metric) format(v float64) string {
	switch {
	case m != refused && v == 0:
		return ""
	case m == p50 || m == p99:
		return fmt.Sprintf("%.2f ms", v*1e3)
	case m == memory:
		return fmt.Sprintf("%.0f MB", v/1e6)
	}
	return humanize.Comma(int64(v))
}

// A sample is the result of one trial.
type sample [metrics]float64

func (s sample) String() string {
	var parts []string
	for m := range metrics {
		if s[m] != 0 {
			parts = append(parts, fmt.Sprint(m, " ", m.format(s[m])))
		}
	}
	return strings.Join(parts, "; ")
}

type key struct {
	scenario string
	side     side
}

// results holds each round's sample.
type results map[key][]sample

func (r results) add(scenario string, side side, s sample) {
	r[key{scenario, side}] = append(r[key{scenario, side}], s)
}

// summary returns the median of each metric, but the sum of the refusals.
func (r results) summary(k key) (s sample, ok bool) {
	rounds := r[k]
	n := len(rounds)
	if n == 0 {
		return s, false
	}
	for m := range refused {
		values := make([]float64, n)
		for i, round := range rounds {
			values[i] = round[m]
		}
		s[m] = median(values)
	}
	for _, round := range rounds {
		s[refused] += round[refused]
	}
	return s, true
}

// median sorts values, of which there is at least one.
func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// ratios divides one side's figure by another's, round by round, since a machine's speed drifts.
func (r results) ratios(m metric, of, to key) []float64 {
	ratios := make([]float64, min(len(r[of]), len(r[to])))
	for i := range ratios {
		ratios[i] = r[of][i][m] / r[to][i][m]
	}
	return ratios
}

// A target bounds one of Headgate's figures: from below if it is a speed, else from above.
type target struct {
	metric  metric
	bound   float64 // a multiple of the figure of against, or with none the figure itself
	against key
}

// judge returns a target's cells in the table, if both of its figures were measured.
func (r results) judge(scenario string, t target) (cells []string, ok bool) {
	ours, ok := r.summary(key{scenario, headgate})
	value, bound := ours[t.metric], t.metric.format(t.bound)
	measured := t.metric.format(value)
	if t.against != (key{}) {
		ratios := r.ratios(t.metric, key{scenario, headgate}, t.against)
		if len(ratios) == 0 {
			return nil, false
		}
		value = median(ratios)
		name := string(t.against.side)
		if t.against.side == headgate {
			name = "`" + t.against.scenario + "`"
		}
		bound, measured = fmt.Sprintf("%gx %s", t.bound, name), fmt.Sprintf("%.2fx", value)
		if len(ratios) > 1 {
			measured += fmt.Sprintf(" (%.2f to %.2f)", ratios[0], ratios[len(ratios)-1])
		}
	}
	sense, met := "at most", value <= t.bound
	if t.metric == perSecond || t.metric == perCPU {
		sense, met = "at least", value >= t.bound
	}
	verdict := "**missed**"
	if met {
		verdict = "met"
	}
	return []string{"`" + scenario + "`", fmt.Sprintf("%s %s %s", t.metric, sense, bound), measured, verdict}, ok
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func heading(title string, columns ...string) string {
	return "\n### " + title + "\n\n" + row(columns...) + strings.Repeat("|---", len(columns)) + "|\n"
}

// markdown returns a table of the targets, and one of figures for each group.
func (r results) markdown(list []*scenario) string {
	var targets, figures strings.Builder
	targets.WriteString(heading("Targets", "Scenario", "Target", "Measured", "Verdict"))
	for i, s := range list {
		for _, t := range s.targets {
			if cells, ok := r.judge(s.name, t); ok {
				targets.WriteString(row(cells...))
			}
		}
		if i == 0 || list[i-1].group != s.group {
			figures.WriteString(heading("Figures: "+s.group, "Scenario", "Server", "Records/s", "Records/CPU-s", "p50", "p99", "Peak memory", "Refused"))
		}
		figures.WriteString(r.rows(s))
	}
	return targets.String() + figures.String()
}

// rows gives each side's figures, with their ratios to Bento's.
func (r results) rows(s *scenario) (text string) {
	theirs, compared := r.summary(key{s.name, bento})
	label := fmt.Sprintf("`%s`: %s", s.name, s.what)
	for _, side := range []side{headgate, bento, ceiling, native} {
		got, ok := r.summary(key{s.name, side})
		if !ok {
			continue
		}
		cells := []string{label, string(side)}
		for m := range metrics {
			cell := m.format(got[m])
			if side != bento && compared && m != refused && theirs[m] != 0 {
				cell += fmt.Sprintf(" (%.2fx)", median(r.ratios(m, key{s.name, side}, key{s.name, bento})))
			}
			cells = append(cells, cell)
		}
		text, label = text+row(cells...), ""
	}
	return text
}
