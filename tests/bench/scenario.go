//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// The groups of scenarios. A default run has all but the last.
const (
	core       = "core"
	latency    = "latency"
	pipelines  = "pipelines"
	dialects   = "dialects"
	interfaces = "interfaces"
	wide       = "wide"
	scale      = "scale"
	extra      = "extra"
)

// A scenario is one workload. What it leaves out is as in `batched`.
type scenario struct {
	name, group, what string
	drive             func(*trial, context.Context) (sample, error)
	targets           []target

	shape       shape
	batch       int // records in a request
	dropped     int // of those, the ones that must not be stored
	connections int
	connect     func(ctx context.Context, addr string, n int) ([]caller, error)
	path        string // "{stream}" in it, or in a header, is the stream
	contentType string
	headers     map[string]string
	body        func(records [][]byte) []byte
	status      int
	pacedBy     string // the scenario whose speed sets a fixed rate
	fileBytes   int64  // of a source, if not in proportion to the round's length
	fanOut      int    // streams, if more than one

	codec       string // Kafka's compression, if not the flag's
	withCeiling bool
	inTurns     bool    // with /v1, whose sample is the side native
	local       bool    // Headgate has no Kafka
	config      string  // more of Headgate's config
	peer        *tuning // nil if Bento has no part
}

func (s *scenario) fillIn() {
	if s.inTurns {
		s.drive = (*trial).postInTurns
	} else if s.drive == nil {
		s.drive = (*trial).post
	}
	if s.shape.record == nil {
		s.shape = pageViews
	}
	if s.connect == nil {
		s.connect = dial
	}
	if s.body == nil {
		s.body = lines
	}
	s.batch = cmp.Or(s.batch, 500)
	s.connections = cmp.Or(s.connections, 16)
	s.path = cmp.Or(s.path, "/v1/ingest/{stream}")
	s.status = cmp.Or(s.status, http.StatusOK)
	for i := range s.targets {
		if against := &s.targets[i].against; against.side == bento || against.side == native {
			against.scenario = s.name
		}
	}
}

// choose returns the named scenarios and groups in their usual order, with those that pace them.
func choose(all []*scenario, names string) ([]*scenario, error) {
	chosen := map[string]bool{}
	for name := range strings.SplitSeq(names, ",") {
		found := false
		for _, s := range all {
			if name == s.name || name == s.group || name == "default" && s.group != extra {
				chosen[s.name], chosen[s.pacedBy], found = true, true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no scenario or group is called %q; -list shows them", name)
		}
	}
	return slices.DeleteFunc(all, func(s *scenario) bool { return !chosen[s.name] }), nil
}
