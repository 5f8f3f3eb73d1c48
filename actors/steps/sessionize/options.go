package sessionize

import (
	"cmp"
	"errors"
	"time"

	"headgate/actors/steps/internal/option"
	"headgate/protocol"
)

const (
	defaultMemory   = 128 << 20
	defaultSkew     = "24h"
	defaultMaxAhead = "24h"
)

// settings are the step's options, with lengths of event time in milliseconds.
type settings struct {
	key, time, into                   protocol.Path
	timeout, lateness, skew, maxAhead int64
	idle                              time.Duration
	summary                           string
	memory                            int
}

// New is the [protocol.StepKind] of the sessionize step.
func New(_ protocol.Env, options protocol.Options) (protocol.Step, error) {
	o := struct {
		Key      string        `json:"key"`
		Time     string        `json:"time"`
		Into     string        `json:"into"`
		Timeout  string        `json:"timeout"`
		Lateness string        `json:"lateness"`
		Skew     string        `json:"skew"`
		Idle     string        `json:"idle"`
		MaxAhead string        `json:"max_ahead"`
		Summary  string        `json:"summary"`
		Memory   protocol.Size `json:"memory"`
	}{Into: "data." + DefaultInto, MaxAhead: defaultMaxAhead, Memory: defaultMemory}
	if err := options.Decode(&o); err != nil {
		return nil, err
	}
	if o.Lateness == "" {
		o.Skew = cmp.Or(o.Skew, defaultSkew)
	}
	var errs []error
	path := func(name, text string, check func(protocol.Path) error) protocol.Path {
		p, err := option.Path(name, text, check)
		errs = append(errs, err)
		return p
	}
	length := func(name, text string) time.Duration {
		d, err := ParseDuration(text)
		if err != nil {
			errs = append(errs, protocol.OptionError(name, "%v", err))
		}
		return d
	}
	lateness := length("lateness", cmp.Or(o.Lateness, "0"))
	s := settings{
		key:      path("key", o.Key, nil),
		time:     path("time", o.Time, nil),
		into:     path("into", o.Into, protocol.Path.CheckSet),
		timeout:  length("timeout", o.Timeout).Milliseconds(),
		lateness: lateness.Milliseconds(),
		skew:     length("skew", cmp.Or(o.Skew, "0")).Milliseconds(),
		maxAhead: length("max_ahead", o.MaxAhead).Milliseconds(),
		idle:     length("idle", cmp.Or(o.Idle, lateness.String())),
		summary:  o.Summary,
		memory:   int(o.Memory),
	}
	if err := protocol.CheckStream(o.Summary); err != nil && o.Summary != "" {
		errs = append(errs, protocol.OptionError("summary", "%v", err))
	}
	return &step{settings: s}, errors.Join(errs...)
}
