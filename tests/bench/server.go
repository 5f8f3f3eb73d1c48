//go:build linux

package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"

	"headgate/tests/rig"
)

// server is Headgate or Bento in a process of its own.
type server struct {
	*rig.Process
	addr string
}

func (s *server) url() string { return "http://" + s.addr }

// listening waits until the server takes connections.
func (s *server) listening(ctx context.Context) error {
	return s.Await(ctx, func() error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func freeAddr(ctx context.Context) (string, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

// writeSchemas makes dir a schema directory that gives each stream its schema.
func writeSchemas(dir string, schemas map[string]string) error {
	err := os.MkdirAll(dir, 0o750)
	for stream, schema := range schemas {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, stream+".avsc"), []byte(schema), 0o600))
	}
	return err
}

func (b *bench) startRegistry(ctx context.Context) (*server, error) {
	dir := filepath.Join(b.dir, "registry")
	schemas := map[string]string{}
	for _, s := range scenarios() {
		schemas[s.shape.name] = s.shape.schema
	}
	addr, err := freeAddr(ctx)
	if err := errors.Join(err, writeSchemas(dir, schemas)); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, b.headgate, "serve", "--listen", addr, "--schemas", dir, "--data-dir", dir+"-data")
	process, err := rig.StartProcess(cmd, dir+".log")
	if err != nil {
		return nil, err
	}
	s := &server{process, addr}
	return s, s.listening(ctx)
}

// ends are where a trial's records come from and go, if not from HTTP to Kafka.
type ends struct {
	File, Topic string
	Database    string
}

// start runs the trial's server until the trial ends.
func (t *trial) start(ctx context.Context, e ends) (*server, error) {
	addr, err := freeAddr(ctx)
	if err != nil {
		return nil, err
	}
	configure := t.headgateCommand
	switch t.side {
	case bento:
		configure = t.bentoCommand
	case ceiling:
		configure = ceilingCommand
	}
	config, command, err := configure(addr, e)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(t.home, "config.yaml"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	if t.core != "" {
		command = append([]string{"taskset", "-c", t.core}, command...)
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir = t.home
	process, err := rig.StartProcess(cmd, filepath.Join(t.home, "server.log"))
	if err != nil {
		return nil, err
	}
	t.atEnd(func() {
		if t.side == headgate && t.profiles != "" {
			process.Stop() // the profile is written at shutdown
		}
		process.Kill()
	})
	s := &server{process, addr}
	if e.File != "" || e.Topic != "" {
		return s, nil
	}
	return s, s.listening(ctx)
}

func (t *trial) headgateCommand(addr string, e ends) (config string, command []string, err error) {
	schemas := map[string]string{}
	for _, stream := range t.streams {
		schemas[stream] = t.shape.schema
	}
	if err := writeSchemas(filepath.Join(t.home, "schemas"), schemas); err != nil {
		return "", nil, err
	}
	compression := cmp.Or(t.codec, t.compression)
	config = fmt.Sprintf("listen: %s\ndata_dir: ./data\nschemas: {dir: ./schemas}\n", addr)
	switch {
	case e.Database != "":
		config += fmt.Sprintf("transports: {db: {kind: sql, url: %q}}\n", e.Database)
	case !t.local:
		config += fmt.Sprintf("transports: {kafka: {kind: kafka, brokers: [%q], compression: %s}}\n", t.kafka.addr, compression)
		config += fmt.Sprintf("catalog: {topic: _headgate_catalog_%d}\n", t.trials)
	}
	switch {
	case e.File != "":
		config += fmt.Sprintf("gateways: [{name: source, kind: file, path: %q, stream: %s}]\n", e.File, t.streams[0])
	case e.Topic != "":
		config += fmt.Sprintf("gateways: [{name: source, kind: kafka, brokers: [%q], topic: %s, group: %s, stream: %[3]s}]\n", t.kafka.addr, e.Topic, t.streams[0])
	}
	command = []string{t.headgate, "serve", "--config", "config.yaml"}
	if t.profiles != "" && t.round > 0 {
		command = append(command, "--cpu-profile", filepath.Join(t.profiles, fmt.Sprintf("%s-%d.prof", t.name, t.round)))
		err = os.MkdirAll(t.profiles, 0o750)
	}
	return config + t.config, command, err
}

// tuning is how Bento is set up for a scenario.
type tuning struct {
	GOGC       int
	Threads    int
	InFlight   int
	Count      int    // of the output's batches; 0 passes each request on as it is
	Period     string // the longest wait for Count
	Chunk      int    // records in a batch from a file or topic
	Buffer     bool
	Key        string
	Processors []string // before the Avro encoder
}

//go:embed bento.yaml.tmpl
var bentoTemplate string

func (t *trial) bentoCommand(addr string, e ends) (config string, command []string, err error) {
	settings := *t.peer
	overrides := yaml.NewDecoder(strings.NewReader(t.tune))
	overrides.KnownFields(true)
	if t.tune != "" {
		if err := overrides.Decode(&settings); err != nil {
			return "", nil, fmt.Errorf("-tune: %w", err)
		}
	}
	var text strings.Builder
	err = template.Must(template.New("").Parse(bentoTemplate)).Execute(&text, struct {
		tuning
		ends
		Addr, Broker, Registry, Subject, Stream, Compression string
	}{settings, e, addr, t.kafka.addr, t.registry.url() + "/registry", t.shape.name + "-value", t.streams[0], cmp.Or(t.codec, t.compression)})
	return text.String(), []string{"env", "GOGC=" + strconv.Itoa(settings.GOGC), t.bento, "-c", "config.yaml"}, err
}
