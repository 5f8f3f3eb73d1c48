//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"headgate/tests/rig"
)

// A side is one of the servers.
type side string

const (
	headgate side = "Headgate"
	bento    side = "Bento"
	ceiling  side = "gin alone"
	native   side = "`/v1`" // of the same Headgate, beside a dialect
)

// bench is what all trials share.
type bench struct {
	options
	dir      string
	machine  string
	core     string // the server's, or empty if nothing is pinned
	kafka    *kafka
	registry *server        // a Headgate that only serves schemas, as to Bento
	postgres *rig.Database  // once a trial has needed it
	sources  map[string]int // the records in each file and topic made so far
	results  results
	trials   int
	cleanups
}

// cleanups run in the reverse of the order in which they were added.
type cleanups []func()

func (c *cleanups) atEnd(f func()) { *c = append(*c, f) }

func (c *cleanups) close() {
	for _, f := range slices.Backward(*c) {
		f()
	}
}

func setUp(ctx context.Context, o options) (_ *bench, err error) {
	b := &bench{options: o, results: results{}, sources: map[string]int{}}
	defer func() {
		if err != nil {
			b.close()
		}
	}()
	if b.dir, err = os.MkdirTemp("", "headgate-bench-"); err != nil {
		return nil, err
	}
	b.atEnd(func() { _ = os.RemoveAll(b.dir) })
	if b.machine, err = describeMachine(); err != nil {
		return nil, err
	}
	log.Print("starting Kafka")
	if b.kafka, err = startKafka(ctx, filepath.Join(b.dir, "kafka")); err != nil {
		return nil, err
	}
	b.atEnd(b.kafka.close)
	if o.pin {
		if b.core, err = reserveCore(ctx, os.Getpid(), b.kafka.cluster.Node(0).Pid()); err != nil {
			return nil, err
		}
		b.machine += "; the server on one core"
	}
	if b.registry, err = b.startRegistry(ctx); err != nil {
		return nil, err
	}
	b.atEnd(b.registry.Kill)
	// Until its compiler has seen both kinds of load, the broker is several times slower.
	log.Print("warming Kafka up")
	for _, s := range scenarios()[:2] {
		if _, err := b.measure(ctx, s, headgate, 0); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// sides returns who runs a scenario. They take turns to go first.
func (b *bench) sides(s *scenario, round int) []side {
	sides := []side{headgate}
	if s.peer != nil && b.bento != "" {
		sides = append(sides, bento)
	}
	if s.withCeiling {
		sides = append(sides, ceiling)
	}
	if round%2 == 0 {
		slices.Reverse(sides)
	}
	return sides
}

// A trial is one round of one scenario on one side, with a new server, directory and topic.
type trial struct {
	*bench
	*scenario
	side    side
	round   int
	home    string
	streams []string
	length  time.Duration
	cleanups
}

func (b *bench) measure(ctx context.Context, s *scenario, side side, round int) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute+10*b.length)
	defer cancel()
	b.trials++
	t := &trial{bench: b, scenario: s, side: side, round: round, length: b.length, streams: []string{fmt.Sprint("bench", b.trials)}}
	defer t.close()
	if s.group == wide {
		t.length /= 2
	}
	var err error
	if t.home, err = os.MkdirTemp(b.dir, s.name); err != nil {
		return sample{}, err
	}
	t.atEnd(func() { _ = os.RemoveAll(t.home) })
	return s.drive(t, ctx)
}
