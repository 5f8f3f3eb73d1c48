package headgate

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"strconv"
	"time"

	"headgate/api"
	"headgate/internal/configfile"
	"headgate/internal/tlsconf"
	"headgate/protocol"
)

// Config is all that a server is told. Start from [DefaultConfig] or [LoadConfig]: the json tags
// are the names in the config file. Relative file paths start at Dir; see [Config.Path].
type Config struct {
	Listen  string    `json:"listen"`
	TLS     TLSConfig `json:"tls"`
	DataDir string    `json:"data_dir"`

	// Node names this server among its Peers, which are URLs or one DNS name.
	Node      string          `json:"node"`
	Peers     []string        `json:"peers"`
	PeerToken string          `json:"peer_token"`
	PeerTLS   *tlsconf.Client `json:"peer_tls"`
	// PeerGrace is how long a peer may be out of reach before others take its idempotency keys.
	PeerGrace protocol.Duration `json:"peer_grace"`

	Tokens []api.Token `json:"tokens"`
	// NoAuth lets a server without tokens listen beyond loopback.
	NoAuth   bool         `json:"no_auth"`
	Defaults api.Defaults `json:"defaults"`
	Limits   api.Limits   `json:"limits"`

	Schemas   SchemasConfig   `json:"schemas"`
	Catalog   CatalogConfig   `json:"catalog"`
	Journal   JournalConfig   `json:"journal"`
	Local     LocalConfig     `json:"local"`
	Admission AdmissionConfig `json:"admission"`
	Outcomes  OutcomesConfig  `json:"outcomes"`
	Log       LogConfig       `json:"log"`

	DefaultIngestor bool                       `json:"default_ingestor"`
	Transports      map[string]TransportConfig `json:"transports"`
	Ingestors       []protocol.IngestorSpec    `json:"ingestors"`
	Gateways        []protocol.GatewaySpec     `json:"gateways"`

	// Dir is the config file's directory. Empty means the working directory.
	Dir string `json:"-"`

	file *configfile.File
}

// TLSConfig names the server's certificate. Its zero value means plain HTTP.
type TLSConfig struct {
	CertFile string `json:"cert_file"`
	KeyFile  string `json:"key_file"`
}

// SchemasConfig says where schemas come from, besides those registered at run time.
type SchemasConfig struct {
	// Dir holds files NAME.avsc, each registered as NAME-value at the start.
	Dir string `json:"dir"`
	// Registry, if set, is an outside registry that replaces the built-in one.
	Registry *RegistryConfig `json:"registry"`
}

// RegistryConfig reaches an outside schema registry.
type RegistryConfig struct {
	URL      string          `json:"url"`
	Username string          `json:"username"`
	Password string          `json:"password"`
	TLS      *tlsconf.Client `json:"tls"`
}

// CatalogConfig says where nodes share the catalog when there is a Kafka transport.
type CatalogConfig struct {
	// Off, written `catalog: off`, needs no topic: schemas come from an outside registry, and
	// ingestors from the config.
	Off   bool   `json:"-"`
	Topic string `json:"topic"`
	// IgnoreSchemasTopic hands out schema ids even though the cluster has another registry's topic.
	IgnoreSchemasTopic bool `json:"ignore_schemas_topic"`
}

// UnmarshalJSON reads "off" or the settings.
func (c *CatalogConfig) UnmarshalJSON(text []byte) error {
	switch {
	case string(text) == `"off"`, string(text) == "false":
		c.Off = true
		return nil
	case text[0] != '{' && string(text) != "null":
		return errors.New("expected off, or settings such as {topic: NAME}")
	}
	type settings CatalogConfig
	return protocol.Options(text).Decode((*settings)(c))
}

// JournalConfig bounds the records that wait on disk for their destinations.
type JournalConfig struct {
	MaxBytes protocol.Size `json:"max_bytes"`
	// MaxDestinationBytes is one destination's share. Zero means half of MaxBytes.
	MaxDestinationBytes protocol.Size `json:"max_destination_bytes"`
	// MinFreeBytes is the free disk space below which nothing more is taken.
	MinFreeBytes protocol.Size `json:"min_free_bytes"`
}

// LocalConfig bounds what the local transport keeps.
type LocalConfig struct {
	Retention protocol.Duration `json:"retention"`
	MaxBytes  protocol.Size     `json:"max_bytes"`
}

// AdmissionConfig bounds the requests in flight.
type AdmissionConfig struct {
	MaxRequests int           `json:"max_requests"`
	MaxBytes    protocol.Size `json:"max_bytes"`
}

// OutcomesConfig bounds the finished requests that can still be looked up.
type OutcomesConfig struct {
	Keep int `json:"keep"`
}

// LogConfig sets up the logger of `headgate serve`. A program that embeds the server passes its own.
type LogConfig struct {
	Level  slog.Level `json:"level"`
	Format string     `json:"format"` // "text" or "json"
}

// TransportConfig declares a transport. In the file, the entry's other fields are its Options.
type TransportConfig struct {
	Kind    string           `json:"kind"`
	Options protocol.Options `json:"-"`
}

// DefaultConfig returns the config of a server that is given no file.
func DefaultConfig() *Config {
	host, _ := os.Hostname() // without one, Check asks for a node name
	return &Config{
		Listen:          "127.0.0.1:8080",
		DataDir:         "data",
		Node:            host,
		PeerGrace:       protocol.Duration(5 * time.Second),
		Catalog:         CatalogConfig{Topic: "_headgate_catalog"},
		Journal:         JournalConfig{MaxBytes: 10 << 30, MinFreeBytes: 256 << 20},
		Local:           LocalConfig{Retention: protocol.Duration(168 * time.Hour), MaxBytes: 10 << 30},
		Admission:       AdmissionConfig{MaxRequests: 8192, MaxBytes: 256 << 20},
		Outcomes:        OutcomesConfig{Keep: 16384},
		Log:             LogConfig{Format: "text"},
		DefaultIngestor: true,
		Transports:      map[string]TransportConfig{},
	}
}

// Path resolves a file path from the config.
func (c *Config) Path(path string) string { return protocol.Env{Dir: c.Dir}.Path(path) }

// checkSettings checks the settings that this file defines, as opposed to tokens, defaults,
// limits, transports, ingestors and gateways.
func (c *Config) checkSettings() error {
	var errs []error
	need := func(ok bool, path, format string, args ...any) {
		if !ok {
			errs = append(errs, protocol.OptionError(path, format, args...))
		}
	}
	_, port, _ := net.SplitHostPort(c.Listen)
	_, err := strconv.ParseUint(port, 10, 16)
	need(err == nil, "listen", "%q is not an address such as 127.0.0.1:8080", c.Listen)
	need((c.TLS.CertFile == "") == (c.TLS.KeyFile == ""), "tls", "cert_file and key_file go together")
	need(c.DataDir != "", "data_dir", "must name a directory")
	need(c.Node != "", "node", "must name this server")
	need(c.Schemas.Registry == nil || c.Schemas.Registry.URL != "", "schemas.registry.url", "is required")
	need(c.Catalog.Off || c.Catalog.Topic != "", "catalog.topic", "must name a topic")
	need(c.Journal.MaxBytes > 0, "journal.max_bytes", "must be above 0")
	need(c.Journal.MaxDestinationBytes <= c.Journal.MaxBytes, "journal.max_destination_bytes",
		"%s is more than journal.max_bytes, %s", c.Journal.MaxDestinationBytes, c.Journal.MaxBytes)
	need(c.Local.Retention > 0, "local.retention", "must be above 0")
	need(c.Local.MaxBytes > 0, "local.max_bytes", "must be above 0")
	need(c.Admission.MaxRequests > 0, "admission.max_requests", "must be above 0")
	need(c.Admission.MaxBytes > 0, "admission.max_bytes", "must be above 0")
	need(c.Outcomes.Keep > 0, "outcomes.keep", "must be above 0")
	need(c.Log.Format == "text" || c.Log.Format == "json", "log.format", "%q is not one of text, json", c.Log.Format)
	_, err = c.peerSettings()
	return errors.Join(append(errs, err)...)
}
