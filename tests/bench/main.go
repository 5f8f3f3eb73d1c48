//go:build linux

// Command bench measures Headgate beside Bento against one real Kafka, and prints Markdown tables.
// docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

// options are the command's flags.
type options struct {
	run             string
	rounds          int
	length          time.Duration
	headgate, bento string
	tune            string
	compression     string
	ceilingAddr     string
	profiles        string
	pin, list       bool
}

func main() {
	var o options
	flag.StringVar(&o.run, "run", "default", "scenarios and groups to run, with commas between")
	flag.BoolVar(&o.list, "list", false, "list the scenarios and their groups")
	flag.IntVar(&o.rounds, "rounds", 3, "rounds of each scenario")
	seconds := flag.Float64("seconds", 2.5, "length of a round; the wide workloads take half")
	flag.StringVar(&o.headgate, "headgate", "bin/headgate", "the Headgate `binary`")
	flag.StringVar(&o.bento, "bento", "bin/bento", "the Bento `binary`; empty leaves Bento out")
	flag.StringVar(&o.tune, "tune", "", "Bento's `settings` to override, as YAML: '{gogc: 800, count: 64, period: 2ms, inflight: 64, threads: 4}'")
	flag.StringVar(&o.profiles, "cpu-profile", "", "write Headgate's CPU profiles to this `directory`, as SCENARIO-ROUND.prof")
	flag.BoolVar(&o.pin, "pin", true, "give the server one core and everything else the others; needs taskset")
	flag.StringVar(&o.compression, "compression", "none", "the `codec` of both sides' Kafka batches, where a scenario names none")
	flag.StringVar(&o.ceilingAddr, "serve-ceiling", "", "only be the server that does nothing, on this `address`")
	flag.Parse()
	o.length = time.Duration(*seconds * float64(time.Second))
	log.SetFlags(log.Ltime)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) error {
	if o.ceilingAddr != "" {
		return serveCeiling(o.ceilingAddr)
	}
	if o.list {
		for _, s := range scenarios() {
			fmt.Printf("%-18s %-10s %s\n", s.name, s.group, s.what)
		}
		return nil
	}
	if o.rounds < 1 || o.length <= 0 || flag.NArg() > 0 {
		return errors.New("-rounds and -seconds must be above 0, and scenarios are named with -run")
	}
	chosen, err := choose(scenarios(), o.run)
	if err != nil {
		return err
	}
	for _, path := range []*string{&o.headgate, &o.bento, &o.profiles} {
		if *path != "" {
			if *path, err = filepath.Abs(*path); err != nil {
				return err
			}
		}
	}
	b, err := setUp(ctx, o)
	if err != nil {
		return err
	}
	defer b.close()

	// Rounds are the outer loop, so that a slow minute of the machine costs each scenario one
	// round at most, which the median drops.
	var failures []error
	for round := 1; round <= o.rounds && ctx.Err() == nil; round++ {
		for _, s := range chosen {
			for _, side := range b.sides(s, round) {
				got, err := b.measure(ctx, s, side, round)
				if ctx.Err() != nil {
					break
				}
				if err != nil {
					err = fmt.Errorf("%s, %s, round %d: %w", s.name, side, round, err)
					log.Print(err)
					failures = append(failures, err)
					continue
				}
				log.Printf("%d/%d %-18s %-9s %s", round, o.rounds, s.name, side, got)
				b.results.add(s.name, side, got)
			}
		}
	}
	fmt.Printf("%s. Medians of %d rounds of %v.\n", b.machine, o.rounds, o.length)
	fmt.Print(b.results.markdown(chosen))
	return errors.Join(append(failures, ctx.Err())...)
}
