package protocol

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type connectionOptions struct {
	Brokers []string `json:"brokers"`
	SASL    *struct {
		Password string `json:"password"`
	} `json:"sasl"`
}

type sampleOptions struct {
	connectionOptions
	Port    uint16            `json:"port"`
	Retries int               `json:"retries"`
	Ratio   float64           `json:"ratio"`
	Follow  bool              `json:"follow"`
	Ack     Ack               `json:"ack"`
	Wait    Duration          `json:"wait"`
	Room    Size              `json:"room"`
	Key     Paths             `json:"key"`
	Meta    map[string]string `json:"meta"`
	Value   json.RawMessage   `json:"value"`
}

func TestDecodeFillsWhatIsGivenAndKeepsTheRest(t *testing.T) {
	got := sampleOptions{Retries: 3}
	require.NoError(t, Options(`{"brokers":["a"], "sasl":{"password":1234}, "port":"5432", "ratio":0.5, "follow":"TRUE",
		"ack":"NoAck", "wait":"1m", "room":"2KiB", "key":"id", "meta":{"v":2}, "value":null}`).Decode(&got))
	require.Equal(t, "1234", got.SASL.Password)
	got.SASL = nil
	require.Equal(t, sampleOptions{
		connectionOptions: connectionOptions{Brokers: []string{"a"}}, Port: 5432, Retries: 3, Ratio: 0.5, Follow: true, Ack: NoAck,
		Wait: Duration(time.Minute), Room: 2048, Key: Paths{"id"}, Meta: map[string]string{"v": "2"}, Value: json.RawMessage("null"),
	}, got)
}

func TestDecodeNamesEveryWrongField(t *testing.T) {
	err := Options(`{"brokrs":[], "brokers":["a",{}], "sasl":{"password":["hunter2"],"user":"u"}, "port":70000,
		"retries":"hunter2", "follow":1, "ack":"soon", "key":7, "meta":[], "ratio":1, "ratio":2}`).Decode(new(sampleOptions))
	require.EqualError(t, err, `brokrs: unknown field; did you mean "brokers"?
brokers[1]: expected text, got a mapping
sasl.password: expected text, got a list
sasl.user: unknown field; expected one of password
port: expected a whole number from 0 to 65535, got a number
retries: expected a whole number, got text
follow: expected true or false, got a number
ack: "soon" is not one of replicated, persisted, noack
key: a number like this does not fit here
meta: expected a mapping such as {name: value}, got a list
ratio: is set twice`)
	require.ErrorContains(t, Options(`{"port":1} x`).Decode(new(sampleOptions)), "not valid JSON")
}

func TestDecodeCollectsAKindsOwnFields(t *testing.T) {
	var spec GatewaySpec
	require.NoError(t, Options(`{"name":"g","path":"a.jsonl","follow":true}`).Decode(&spec))
	require.Equal(t, "g", spec.Name)
	require.JSONEq(t, `{"path":"a.jsonl","follow":true}`, string(spec.Options))
}

func TestOptionsAtMovesEachCause(t *testing.T) {
	require.NoError(t, OptionsAt("a", nil))
	err := errors.Join(OptionError("b", "one"), errors.Join(OptionError("[2]", "two"), errors.New("three")))
	require.EqualError(t, OptionsAt("a", err), "a.b: one\na[2]: two\na: three")
	worded := fmt.Errorf("%w, after %w", err, io.EOF)
	require.Equal(t, []error{worded}, Causes(worded))
}
