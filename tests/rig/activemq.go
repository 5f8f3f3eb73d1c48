package rig

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// The user that an [ActiveMQ] broker knows. It also lets in anonymous clients.
const (
	JMSUser     = "bob"
	JMSPassword = "bob-secret"
)

//go:embed activemq/Broker.java
var brokerSource []byte

// JMSBroker is a real ActiveMQ that keeps its messages in memory, and a JMS client of it.
type JMSBroker struct {
	URL string // of its AMQP listener

	client string
}

// JMSMessage is a TextMessage, unless it has Bytes or a Map.
type JMSMessage struct {
	Text       string            `json:"text"`
	Bytes      []byte            `json:"bytes,omitempty"`
	Map        map[string]string `json:"map,omitempty"`
	Properties map[string]any    `json:"properties,omitempty"`
	Persistent bool              `json:"persistent"` // as browsed; all are sent so
}

// ActiveMQ starts a broker that lasts until the test ends. A queue named "small.*" holds 64 KiB,
// and rejects what does not fit.
func ActiveMQ(t testing.TB) *JMSBroker {
	t.Helper()
	classpath := Maven(t, "org.apache.activemq:activemq-amqp:6.3.3")
	amqpPort, httpPort := FreePort(t), FreePort(t)
	cmd := exec.CommandContext(context.Background(), "java",
		"-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Dsun.net.httpserver.nodelay=true",
		"-cp", classpath, "Broker.java",
		strconv.Itoa(amqpPort), strconv.Itoa(httpPort), JMSUser, JMSPassword)
	cmd.Dir = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, "Broker.java"), brokerSource, 0o600))
	b := &JMSBroker{URL: "amqp://" + loopback(amqpPort), client: "http://" + loopback(httpPort)}
	require.NoError(t, Start(t, cmd).Await(t.Context(), func() error {
		_, err := b.call("/", "", nil)
		return err
	}))
	return b
}

// Send sends messages in one transaction, to a queue or to "topic://NAME".
func (b *JMSBroker) Send(t testing.TB, destination string, messages ...JMSMessage) {
	t.Helper()
	_, err := b.call("/send", destination, messages)
	require.NoError(t, err)
}

// Browse returns the messages in a queue, and leaves them there.
func (b *JMSBroker) Browse(t testing.TB, queue string) []JMSMessage {
	t.Helper()
	messages, err := b.call("/browse", queue, nil)
	require.NoError(t, err)
	return messages
}

// Outage closes the AMQP listener and its connections, until restore is called. JMS goes on.
func (b *JMSBroker) Outage(t testing.TB) (restore func()) {
	t.Helper()
	_, err := b.call("/close-amqp", "", nil)
	require.NoError(t, err)
	return func() {
		_, err := b.call("/open-amqp", "", nil)
		require.NoError(t, err)
	}
}

func (b *JMSBroker) call(path, destination string, messages []JMSMessage) (reply []JMSMessage, err error) {
	body, err := json.Marshal(map[string]any{"destination": destination, "messages": messages})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(context.Background(), http.MethodPost, b.client+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the JMS client failed: %s", body)
	}
	err = json.Unmarshal(body, &reply)
	return reply, err
}
