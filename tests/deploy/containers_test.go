package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"go.yaml.in/yaml/v3"

	"headgate/tests/rig"
)

// fakeKafka has three brokers, as the Kubernetes config expects.
func fakeKafka(t *testing.T) string {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return strings.Join(cluster.ListenAddrs(), ",")
}

// inContainer runs a command such as a probe or a hook, with a server's environment.
func inContainer(t *testing.T, server *rig.Server, command []string) {
	t.Helper()
	require.Equal(t, "headgate", command[0], "the image has no other program")
	cmd := exec.CommandContext(t.Context(), rig.Binary(t), command[1:]...)
	cmd.Env = append([]string{"HEADGATE_URL=" + server.URL}, server.Env...)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestComposeConfigServes(t *testing.T) {
	t.Parallel()
	var compose struct {
		Services map[string]struct {
			Environment map[string]string
			Volumes     []string
			Healthcheck struct{ Test []string }
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, "compose/compose.yaml")), &compose))
	service, config := compose.Services["headgate"], read(t, "compose/headgate.yaml")
	require.Contains(t, config, `"kafka:19092"`)
	require.Contains(t, compose.Services["kafka"].Environment["KAFKA_ADVERTISED_LISTENERS"], "://kafka:19092")

	server := rig.NewServer(t, "", "--kafka", fakeKafka(t))
	for _, volume := range service.Volumes {
		if parts := strings.Split(volume, ":"); strings.HasPrefix(volume, ".") {
			source, err := filepath.Abs(filepath.Join("../../deploy/compose", parts[0]))
			require.NoError(t, err)
			require.NoError(t, os.MkdirAll(filepath.Dir(server.Dir+parts[1]), 0o750))
			require.NoError(t, os.Symlink(source, server.Dir+parts[1]))
		}
	}
	require.Contains(t, service.Environment, "HEADGATE_TOKEN")
	server.Env = []string{"HEADGATE_TOKEN=admin-secret", "HEADGATE_CONFIG=" + server.Dir + service.Environment["HEADGATE_CONFIG"]}
	server.Start()

	inContainer(t, server, service.Healthcheck.Test[1:])
	require.Contains(t, call(t, server.URL+"/v1/ingest/orders", "admin-secret", order), `"outcome":"produced"`)
}

type httpProbe struct {
	HTTPGet struct{ Path string } `yaml:"httpGet"`
}

type container struct {
	Env       []struct{ Name, Value string }
	Startup   httpProbe `yaml:"startupProbe"`
	Liveness  httpProbe `yaml:"livenessProbe"`
	Readiness httpProbe `yaml:"readinessProbe"`
	Lifecycle struct {
		PreStop struct{ Exec struct{ Command []string } } `yaml:"preStop"`
	}
}

func TestKubernetesPodServesAndDrains(t *testing.T) {
	t.Parallel()
	var set struct {
		Spec struct {
			ServiceName string `yaml:"serviceName"`
			Template    struct {
				Spec struct{ Containers []container }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, "kubernetes/statefulset.yaml")), &set))
	pod := set.Spec.Template.Spec.Containers[0]
	require.Contains(t, read(t, "kubernetes/services.yaml"), "name: "+set.Spec.ServiceName+"\n")

	// There is no cluster DNS here. The name is one that resolves to this node alone.
	config, peers := read(t, "kubernetes/headgate.yaml"), set.Spec.ServiceName+".${POD_NAMESPACE}.svc"
	require.Contains(t, config, peers)
	server := rig.NewServer(t, strings.Replace(config, peers, "localhost", 1), "--kafka", fakeKafka(t), "--schemas", filepath.Join(rig.Root(t), "examples/schemas"))
	for _, variable := range pod.Env {
		if variable.Value == "" {
			variable.Value = "the-value-of-" + variable.Name
		}
		server.Env = append(server.Env, variable.Name+"="+variable.Value)
	}
	server.Start()

	for _, probe := range []httpProbe{pod.Startup, pod.Liveness, pod.Readiness} {
		require.Contains(t, call(t, server.URL+probe.HTTPGet.Path, "", ""), `"status"`)
	}
	call(t, server.URL+"/v1/ingest/orders?ack=persisted", "the-value-of-INGEST_TOKEN", order)
	require.Contains(t, call(t, server.URL+"/metrics", "the-value-of-METRICS_TOKEN", ""), "headgate_ready 1")

	inContainer(t, server, pod.Lifecycle.PreStop.Exec.Command)
	require.Zero(t, server.Wait().ExitCode())

	server.Start()
	require.Contains(t, call(t, server.URL+"/v1/streams/orders/records", "the-value-of-HEADGATE_TOKEN", ""), `"customer":"ada"`)
}
