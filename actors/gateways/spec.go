package gateways

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"headgate/actors/steps"
	"headgate/protocol"
)

// newRunner checks a spec and makes its parts. The paths of its errors start at the spec.
func newRunner(config *Config, spec protocol.GatewaySpec) (*runner, error) {
	env := config.Env
	env.Name = spec.Name
	if env.Logger == nil {
		env.Logger = slog.New(slog.DiscardHandler)
	}
	env.Logger = env.Logger.With("gateway", spec.Name)

	var errs []error
	if err := protocol.CheckStream(spec.Name); err != nil {
		errs = append(errs, protocol.OptionError("name", "%v", err))
	}
	if err := protocol.CheckStream(spec.Stream); spec.Stream == "" {
		errs = append(errs, protocol.OptionError("stream", "name the stream that this gateway feeds"))
	} else if err != nil {
		errs = append(errs, protocol.OptionError("stream", "%v", err))
	}
	chain, err := steps.Compile(env, config.Steps, spec.Steps)
	errs = append(errs, err)

	var gateway protocol.Gateway
	if kind, ok := config.Kinds[spec.Kind]; ok {
		gateway, err = kind(env, spec)
	} else {
		known := strings.Join(slices.Sorted(maps.Keys(config.Kinds)), ", ")
		err = protocol.OptionError("kind", "%.64q is not a kind of gateway: use one of %s", spec.Kind, known)
	}
	switch {
	case err != nil:
		errs = append(errs, err)
	case gateway.Shared() && chain != nil && chain.Stateful():
		errs = append(errs, protocol.OptionError("steps",
			"a step that remembers earlier events needs a gateway with a single owner, and this one's source is shared: "+
				"feed a stream from it, and put the step in a gateway of kind stream"))
	case !gateway.Shared() && config.Clustered && spec.Node == "":
		errs = append(errs, protocol.OptionError("node",
			"this gateway has a single owner, and each peer would take all its events: set node to the one that runs it"))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	r := &runner{
		spec:    spec,
		gateway: gateway,
		chain:   chain,
		engine:  config.Engine,
		store:   newStore(config.State, spec.Name),
		log:     env.Logger,
		status:  newStatus(spec, env),
	}
	r.open(nil)
	return r, nil
}

func metadataOf(spec protocol.GatewaySpec) protocol.Metadata {
	m := protocol.Metadata{
		Stream:        spec.Stream,
		Ack:           protocol.Persisted,
		OnInvalid:     protocol.Skip,
		Validation:    spec.Validation,
		Envelope:      spec.Envelope,
		KeyPaths:      spec.Key,
		TimestampPath: spec.Timestamp,
		Schema:        spec.Schema,
		Principal:     "gateway:" + spec.Name,
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Meta)) {
		m.Meta = append(m.Meta, protocol.Header{Name: strings.ToLower(name), Value: spec.Meta[name]})
	}
	return m
}
