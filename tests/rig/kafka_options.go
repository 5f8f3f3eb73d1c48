package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// The user that a [KafkaSecured] cluster knows, by PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512.
const (
	KafkaUser     = "alice"
	KafkaPassword = "alice-secret"
)

// KafkaOption changes how a cluster is set up.
type KafkaOption func(*kafkaSetup)

type kafkaSetup struct {
	nodes      int
	port       int
	secured    bool
	properties []string
	jvm        []string
}

// KafkaNodes runs n brokers. From three up, topics default to 3 replicas, 2 of them in sync.
func KafkaNodes(n int) KafkaOption { return func(s *kafkaSetup) { s.nodes = n } }

// KafkaPort fixes the port of the first broker.
func KafkaPort(port int) KafkaOption { return func(s *kafkaSetup) { s.port = port } }

// KafkaSecured adds the listeners [Cluster.SASLBrokers] and [Cluster.MutualTLSBrokers], and turns
// on ACLs: what has none is open to all. The plain listener stays, with every right.
func KafkaSecured() KafkaOption { return func(s *kafkaSetup) { s.secured = true } }

// KafkaProperties adds "name=value" lines to each broker's settings.
func KafkaProperties(lines ...string) KafkaOption {
	return func(s *kafkaSetup) { s.properties = append(s.properties, lines...) }
}

// KafkaForLoad gives up the quick start for a full compiler and a larger heap.
func KafkaForLoad() KafkaOption {
	return func(s *kafkaSetup) { s.jvm = []string{"-Xmx1g", "-XX:+UseParallelGC"} }
}

var quickJVM = []string{"-Xms192m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"}

// settings returns the text of a node's server.properties.
func (c *Cluster) settings(id int) (string, error) {
	n := c.nodes[id]
	voters := make([]string, len(c.nodes))
	for i, voter := range c.nodes {
		voters[i] = fmt.Sprintf("%d@%s", i, voter.controller)
	}
	listeners := "PLAINTEXT://" + n.plain
	if c.setup.secured {
		listeners += ",SASL_SSL://" + n.sasl + ",SSL://" + n.mutualTLS
	}
	replicas := min(len(c.nodes), 3)
	lines := []string{fmt.Sprintf(`process.roles=broker,controller
node.id=%d
log.dirs=%s
controller.quorum.voters=%s
controller.listener.names=CONTROLLER
listeners=%s,CONTROLLER://%s
advertised.listeners=%[4]s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
default.replication.factor=%[6]d
offsets.topic.replication.factor=%[6]d
transaction.state.log.replication.factor=%[6]d
min.insync.replicas=%[7]d
transaction.state.log.min.isr=%[7]d
offsets.topic.num.partitions=1
transaction.state.log.num.partitions=1
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
initial.broker.registration.timeout.ms=120000
log.cleaner.dedupe.buffer.size=4194304
num.network.threads=2
num.io.threads=4
background.threads=2`,
		id, filepath.Join(n.dir, "data"), strings.Join(voters, ","), listeners, n.controller, replicas, replicas/2+1)}
	if c.setup.secured {
		security, err := c.securitySettings(n.dir)
		if err != nil {
			return "", err
		}
		lines = append(lines, security)
	}
	return strings.Join(append(lines, c.setup.properties...), "\n") + "\n", nil
}

func (c *Cluster) securitySettings(dir string) (string, error) {
	key, keyErr := os.ReadFile(c.Certs.KeyFile)
	cert, certErr := os.ReadFile(c.Certs.CertFile)
	keystore := filepath.Join(dir, "keystore.pem")
	return fmt.Sprintf(`ssl.keystore.type=PEM
ssl.keystore.location=%s
ssl.truststore.type=PEM
ssl.truststore.location=%s
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=%[3]s.plain.PlainLoginModule required user_%[4]s="%[5]s";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=%[3]s.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=%[3]s.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS`, keystore, c.Certs.CAFile, "org.apache.kafka.common.security", KafkaUser, KafkaPassword),
		errors.Join(keyErr, certErr, os.WriteFile(keystore, append(key, cert...), 0o600))
}
