package headgate

import (
	"errors"
	"fmt"
	"log/slog"
	"net"

	"headgate/api"
	"headgate/protocol"
)

// Check returns every fault of a config that can be found without reaching another server. Each
// is a [protocol.Problem] with its path; see [Config.Explain]. Nil kinds are the built-in ones.
func Check(config *Config, kinds *Kinds) error {
	b := newBlueprint(config, kinds, slog.New(slog.DiscardHandler))
	errs := []error{
		config.checkSettings(), api.CheckTokens(config.Tokens), config.checkExposure(),
		protocol.OptionsAt("defaults", config.Defaults.Check()), config.Limits.Check(),
	}
	if config.Catalog.Off && config.Schemas.Registry == nil {
		errs = append(errs, protocol.OptionError("catalog", "with the catalog off, schemas need an outside registry: set schemas.registry"))
	}
	_, err := b.serverTLS()
	errs = append(errs, err)
	registry, err := b.outsideRegistry()
	if errs = append(errs, err); registry != nil {
		registry.Close()
	}
	transports, err := b.transports()
	errs = append(errs, err, closeTransports(transports))

	parts, named := b.parts(transports), map[string]bool{}
	for i, spec := range config.Ingestors {
		at := fmt.Sprintf("ingestors[%d]", i)
		if errs = append(errs, protocol.OptionsAt(at, parts.Check(spec))); named[spec.Name] {
			errs = append(errs, protocol.OptionError(at+".name", "an earlier ingestor is called %q too", spec.Name))
		}
		named[spec.Name] = true
	}
	_, err = b.gateways(nil, nil)
	return errors.Join(append(errs, err)...)
}

// checkExposure refuses to open a server that has no tokens to the network by accident.
func (c *Config) checkExposure() error {
	host, _, err := net.SplitHostPort(c.Listen)
	if err != nil || len(c.Tokens) > 0 || c.NoAuth || host == "localhost" || net.ParseIP(host).IsLoopback() {
		return nil
	}
	return protocol.OptionError("listen", "%s is open to other machines, and there are no tokens: declare tokens, or pass --no-auth to let anyone in", c.Listen)
}
