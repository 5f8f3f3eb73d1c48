package registry

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/hamba/avro/v2"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"headgate/tests/rig"
)

const orderSchema = `{"type":"record","name":"Order","namespace":"shop","fields":[
	{"name":"id","type":"long"},
	{"name":"total","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
	{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
	{"name":"state","type":{"type":"enum","name":"State","symbols":["NEW","PAID"]},"default":"NEW"},
	{"name":"note","type":["null","string"],"default":null}]}`

// storedValue returns the one record of a stream, as Headgate reads it back.
func (n node) storedValue(stream string) string {
	var record struct{ Value json.RawMessage }
	require.NoError(n.t, json.Unmarshal([]byte(n.call(http.StatusOK, http.MethodGet, "/v1/streams/"+stream+"/records", "")), &record))
	return string(record.Value)
}

func (c cluster) testConfluentClient(t *testing.T) {
	python := rig.Python(t)
	n := c.serve(t, "catalog-python", "to-python", orderSchema)
	n.send(http.StatusOK, "to-python", `{"id":9007199254740993,"total":19.99,"at":"2026-01-02T03:04:05.678Z","note":"día"}`)
	c.CreateTopic(t, "from-python", 1)

	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), python, "confluent_client.py", c.brokers(), n.URL+"/registry", "to-python")
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	require.NoError(t, err, complaints.String())
	require.Equal(t, `{"id": 9007199254740993, "total": "19.99", "at": "2026-01-02 03:04:05.678000+00:00", "state": "NEW", "note": "d\u00eda"}`+"\n", string(output))

	visit := `{"place":{"city":"Zürich"},"paid":12.50,"at":"2026-01-02T03:04:05.678Z","note":"first"}`
	require.JSONEq(t, visit, n.storedValue("from-python"))
	n.send(http.StatusOK, "from-python", visit)
	values := c.consume(t, "from-python", 2)
	require.Equal(t, values[0], values[1], "both write the same bytes")
}

func (c cluster) testFranzClient(t *testing.T) {
	const text = `{"type":"record","name":"Click","fields":[{"name":"page","type":"string"},{"name":"user","type":["null","long"],"default":null}]}`
	type click struct {
		Page string `avro:"page"`
		User *int64 `avro:"user"`
	}
	n, ctx := c.serve(t, "catalog-franz"), t.Context()
	created, err := n.registry.CreateSchema(ctx, "clicks-value", sr.Schema{Schema: text})
	require.NoError(t, err)
	found, err := n.registry.LookupSchema(ctx, "clicks-value", sr.Schema{Schema: text})
	require.NoError(t, err)
	require.Equal(t, created, found)

	parsed := avro.MustParse(n.schemaText(created.ID))
	var serde sr.Serde
	serde.Register(created.ID, click{},
		sr.EncodeFn(func(v any) ([]byte, error) { return avro.Marshal(parsed, v) }),
		sr.DecodeFn(func(b []byte, v any) error { return avro.Unmarshal(parsed, b, v) }))
	c.CreateTopic(t, "clicks", 1)
	producer, err := kgo.NewClient(kgo.SeedBrokers(c.Brokers()...))
	require.NoError(t, err)
	defer producer.Close()
	require.NoError(t, producer.ProduceSync(ctx, &kgo.Record{Topic: "clicks", Value: serde.MustEncode(click{Page: "/"})}).FirstErr())
	require.JSONEq(t, `{"page":"/","user":null}`, n.storedValue("clicks"))

	n.send(http.StatusOK, "clicks", `{"user":7,"page":"/cart"}`)
	var got click
	require.NoError(t, serde.Decode(c.consume(t, "clicks", 2)[1], &got))
	require.Equal(t, click{"/cart", new(int64(7))}, got)

	verdict, err := n.registry.CheckCompatibility(sr.WithParams(ctx, sr.Verbose), "clicks-value", -1, sr.Schema{Schema: strings.Replace(text, "string", "int", 1)})
	require.NoError(t, err)
	require.False(t, verdict.Is)
	require.Contains(t, verdict.Messages[0], "page")
	require.NoError(t, n.registry.SetCompatibility(ctx, sr.SetCompatibility{Level: sr.CompatFull}, "clicks-value")[0].Err)
	require.Equal(t, sr.CompatFull, n.registry.Compatibility(ctx, "clicks-value")[0].Level)
	require.NoError(t, n.registry.ResetCompatibility(ctx, "clicks-value")[0].Err)
	require.Equal(t, sr.ModeReadWrite, n.registry.Mode(ctx)[0].Mode)
	all, err := n.registry.AllSchemas(ctx)
	require.NoError(t, err)
	require.Equal(t, []sr.SubjectSchema{created}, all)
	for _, how := range []sr.DeleteHow{sr.SoftDelete, sr.HardDelete} {
		versions, err := n.registry.DeleteSubject(ctx, "clicks-value", how)
		require.NoError(t, err)
		require.Equal(t, []int{1}, versions)
	}
	n.send(http.StatusNotFound, "clicks", `{"page":"/"}`)
}

func (c cluster) testOutsideRegistry(t *testing.T) {
	outside := wrap(t, rig.Serve(t, ""))
	outside.register("cold-value", `"string"`)
	outside.register("warm-value", recordWith("a"))
	n := wrap(t, rig.Serve(t, "catalog: off", "--kafka", c.brokers(), "--registry", outside.URL+"/registry"))
	n.send(http.StatusOK, "warm", `{"a":1}`)
	n.send(http.StatusNotFound, "missing", `{"a":1}`)

	id := outside.register("warm-value", recordWith("b"))
	n.send(http.StatusOK, "warm", `{"b":2}`)
	outside.Kill()
	n.send(http.StatusOK, "warm", `{"b":3}`)
	n.send(http.StatusUnprocessableEntity, "warm", `{"b":"three"}`)
	n.send(http.StatusServiceUnavailable, "cold", `"text"`)
	require.Equal(t, recordWith("b"), n.schemaText(id))
	require.Contains(t, c.consume(t, "warm", 3), []byte{0, 0, 0, 0, byte(id), 6})
}
