package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// clusterID is fixed, so that a directory can be started again.
const clusterID = "aGVhZGdhdGUtdGVzdC1yaWc"

// KafkaClasspath returns the class path of Apache Kafka's broker and clients.
func KafkaClasspath(ctx context.Context) (string, error) {
	return Classpath(ctx, "org.slf4j:slf4j-simple:2.0.17", "org.slf4j:slf4j-api:2.0.17", "org.apache.kafka:kafka_2.13:4.4.0")
}

// Cluster is a real Apache Kafka in KRaft mode, each node both broker and controller. Nodes are
// numbered from 0, as their broker ids are. It creates no topic unless asked to.
type Cluster struct {
	Certs Certs // of a [KafkaSecured] cluster, for its brokers and its clients

	setup     kafkaSetup
	classpath string
	nodes     []*kafkaNode
}

type kafkaNode struct {
	dir                                string
	plain, controller, sasl, mutualTLS string
	process                            *Process
}

// Kafka starts a cluster that lasts until the test ends: one node, unless an option says more.
func Kafka(t testing.TB, options ...KafkaOption) *Cluster {
	t.Helper()
	c, err := StartKafka(t.Context(), t.TempDir(), options...)
	must(t, err)
	t.Cleanup(func() {
		c.Close()
		for _, n := range c.nodes {
			n.process.logIfFailed(t)
		}
	})
	return c
}

// StartKafka is [Kafka] outside a test. It keeps its data in dir, and carries on from any there.
func StartKafka(ctx context.Context, dir string, options ...KafkaOption) (*Cluster, error) {
	c := &Cluster{setup: kafkaSetup{nodes: 1, jvm: quickJVM}}
	for _, option := range options {
		option(&c.setup)
	}
	var err error
	if c.classpath, err = KafkaClasspath(ctx); err != nil {
		return nil, err
	}
	if err := c.layOut(dir); err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	for id := range c.nodes {
		group.Go(func() error {
			if err := c.format(ctx, id); err != nil {
				return err
			}
			if err := c.start(ctx, id, len(c.nodes)); err != nil {
				return err
			}
			n := c.nodes[id]
			return n.process.Await(ctx, func() error { return n.ask(takesProducers) })
		})
	}
	if err := group.Wait(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// takesProducers fails until a new broker has its first block of producer ids.
func takesProducers(broker *sarama.Broker) error {
	response, err := broker.InitProducerID(&sarama.InitProducerIDRequest{Version: 1})
	if err == nil && response.Err != sarama.ErrNoError {
		return response.Err
	}
	return err
}

// layOut gives each node its directory and addresses.
func (c *Cluster) layOut(dir string) (err error) {
	for id := range c.setup.nodes {
		n := &kafkaNode{dir: filepath.Join(dir, "node"+strconv.Itoa(id))}
		if err := os.MkdirAll(n.dir, 0o750); err != nil {
			return err
		}
		for _, addr := range []*string{&n.plain, &n.controller, &n.sasl, &n.mutualTLS} {
			port, err := freePort()
			if err != nil {
				return err
			}
			*addr = loopback(port)
		}
		c.nodes = append(c.nodes, n)
	}
	if c.setup.port != 0 {
		c.nodes[0].plain = loopback(c.setup.port)
	}
	if c.setup.secured {
		c.Certs, err = writeCertificates(dir)
	}
	return err
}

func (n *kafkaNode) settingsFile() string { return filepath.Join(n.dir, "server.properties") }

func (c *Cluster) javaArgs(jvm []string, args ...string) []string {
	return slices.Concat(jvm, []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", c.classpath}, args)
}

func (c *Cluster) format(ctx context.Context, id int) error {
	settings, err := c.settings(id)
	if err != nil {
		return err
	}
	file := c.nodes[id].settingsFile()
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		return err
	}
	args := c.javaArgs(quickJVM, "kafka.tools.StorageTool", "format", "--ignore-formatted", "-t", clusterID, "-c", file)
	if c.setup.secured {
		for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
			args = append(args, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, KafkaUser, KafkaPassword))
		}
	}
	_, err = output(ctx, "java", args...)
	return err
}

// start runs a node, and waits until it lists itself among at least so many brokers.
func (c *Cluster) start(ctx context.Context, id, brokers int) error {
	n := c.nodes[id]
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "java", c.javaArgs(c.setup.jvm, "kafka.Kafka", n.settingsFile())...)
	process, err := StartProcess(cmd, filepath.Join(n.dir, "kafka.log"))
	if err != nil {
		return err
	}
	n.process = process
	return process.Await(ctx, func() error {
		return n.ask(func(broker *sarama.Broker) error {
			response, err := broker.GetMetadata(sarama.NewMetadataRequest(sarama.DefaultVersion, nil))
			if err != nil {
				return err
			}
			if len(response.Brokers) < brokers || !slices.ContainsFunc(response.Brokers, func(b *sarama.Broker) bool { return b.Addr() == n.plain }) {
				return errors.New("not every broker has registered")
			}
			return nil
		})
	})
}

// Brokers returns the plain-text addresses.
func (c *Cluster) Brokers() []string {
	return c.addresses(func(n *kafkaNode) string { return n.plain })
}

// SASLBrokers returns the addresses of a [KafkaSecured] cluster that take SASL over TLS.
func (c *Cluster) SASLBrokers() []string {
	return c.addresses(func(n *kafkaNode) string { return n.sasl })
}

// MutualTLSBrokers returns the addresses of a [KafkaSecured] cluster that need a certificate.
func (c *Cluster) MutualTLSBrokers() []string {
	return c.addresses(func(n *kafkaNode) string { return n.mutualTLS })
}

func (c *Cluster) addresses(of func(*kafkaNode) string) (list []string) {
	for _, n := range c.nodes {
		list = append(list, of(n))
	}
	return list
}

// Node returns a node's process, to Stop, Kill, Pause or Resume.
func (c *Cluster) Node(id int) *Process { return c.nodes[id].process }

// Start runs a node again after Stop or Kill, and waits until it serves. Most of the other nodes
// must be running.
func (c *Cluster) Start(t testing.TB, id int) {
	t.Helper()
	require.NoError(t, c.start(t.Context(), id, 1))
}

// Close kills every node.
func (c *Cluster) Close() {
	for _, n := range c.nodes {
		if n.process != nil {
			n.process.Kill()
		}
	}
}
