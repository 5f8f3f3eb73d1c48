package registry_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/api"
	"headgate/api/registry"
	"headgate/schemas"
)

var discard = slog.New(slog.DiscardHandler)

type noLocalCopy struct{}

func (noLocalCopy) Load() ([][]byte, error) { return nil, nil }
func (noLocalCopy) Append(...[]byte) error  { return nil }

// roomy is all of an engine that the registry uses.
type roomy struct{ api.Engine }

func (roomy) Admit(int, int64) error { return nil }
func (roomy) Release(int, int64)     {}

func own(t *testing.T) *schemas.Registry {
	catalog, err := schemas.OpenCatalog(t.Context(), noLocalCopy{}, nil, discard)
	require.NoError(t, err)
	t.Cleanup(catalog.Close)
	return schemas.NewRegistry(catalog)
}

func over(t *testing.T, outside client) *schemas.Registry {
	r, err := schemas.NewRemoteRegistry(schemas.RemoteConfig{URL: outside.URL + "/registry"}, discard)
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

type client struct {
	*httptest.Server
	t     *testing.T
	token string
}

func serve(t *testing.T, r *schemas.Registry, tokens ...api.Token) client {
	door, err := api.New(api.Config{Engine: roomy{}, Schemas: r, Tokens: tokens, Logger: discard})
	require.NoError(t, err)
	registry.Mount(door, r)
	server := httptest.NewServer(door)
	t.Cleanup(server.Close)
	return client{Server: server, t: t}
}

// bothWays runs a test on the catalog, and through a second server whose outside registry it is.
func bothWays(t *testing.T, test func(c client)) {
	t.Run("own", func(t *testing.T) { test(serve(t, own(t))) })
	t.Run("outside", func(t *testing.T) { test(serve(t, over(t, serve(t, own(t))))) })
}

func (c client) do(call, body string) (int, string) {
	c.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.URL+"/registry"+path, strings.NewReader(body))
	require.NoError(c.t, err)
	if c.token != "" {
		request.SetBasicAuth("anyone", c.token)
	}
	response, err := c.Client().Do(request)
	require.NoError(c.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	require.Equal(c.t, "application/vnd.schemaregistry.v1+json", response.Header.Get("Content-Type"), call)
	return response.StatusCode, string(reply)
}

func (c client) ok(call, body, want string) {
	c.t.Helper()
	status, reply := c.do(call, body)
	require.Equal(c.t, http.StatusOK, status, "%s: %s", call, reply)
	require.JSONEq(c.t, want, reply, call)
}

func (c client) fails(call, body string, code int) (message string) {
	c.t.Helper()
	status, reply := c.do(call, body)
	var got struct {
		Code    int `json:"error_code"`
		Message string
	}
	require.NoError(c.t, json.Unmarshal([]byte(reply), &got), "%s: %s", call, reply)
	require.Equal(c.t, code, got.Code, "%s: %s", call, reply)
	require.Equal(c.t, strconv.Itoa(code)[:3], strconv.Itoa(status))
	return got.Message
}

// body returns a request or reply that holds a schema, and further members.
func body(schema string, members ...string) string {
	return "{" + strings.Join(append(members, fmt.Sprintf(`"schema":%q`, schema)), ",") + "}"
}

func at(subject string, version, id int) string {
	return fmt.Sprintf(`"subject":%q,"version":%d,"id":%d`, subject, version, id)
}

func (c client) add(subject, schema string, version, id int, members ...string) {
	c.t.Helper()
	c.ok("POST /subjects/"+subject+"/versions", body(schema, members...), body(schema, append(members, at(subject, version, id))...))
}

const (
	v1     = `{"type":"record","name":"R","fields":[{"name":"qty","type":"int"}]}`
	v2     = `{"type":"record","name":"R","fields":[{"name":"qty","type":"long"}]}`
	broken = `{"type":"record","name":"R","fields":[{"name":"qty","type":"string"}]}`
	user   = `{"type":"array","items":"R"}`
	uses   = `"references":[{"name":"R","subject":"r","version":1}]`
)

func TestRegisterAndRead(t *testing.T) {
	bothWays(t, func(c client) {
		c.ok("GET /subjects", "", `[]`)
		c.ok("GET /schemas", "", `[]`)
		c.add("a", v1, 1, 1)
		c.add("a", v2, 2, 2)
		c.add("b", v1, 1, 1)
		c.ok("POST /subjects/a/versions?normalize=False", body(" "+v1, `"schemaType":"AVRO","id":-1,"metadata":null`), body(v1, at("a", 1, 1)))
		c.ok("POST /subjects/x%2Fy%20z/versions", body(`"int"`), body(`"int"`, at("x/y z", 1, 3)))

		c.ok("GET /subjects", "", `["a","b","x/y z"]`)
		c.ok("GET /subjects?offset=1&limit=1", "", `["b"]`)
		c.ok("GET /subjects?subjectPrefix=x", "", `["x/y z"]`)
		c.ok("GET /subjects/a/versions", "", `[1,2]`)
		c.ok("GET /subjects/a/versions/latest", "", body(v2, at("a", 2, 2)))
		c.ok("GET /subjects/a/versions/1/schema", "", v1)
		c.ok("POST /subjects/a", body(v1), body(v1, at("a", 1, 1)))
		c.ok("GET /schemas/ids/2?subject=a&fetchMaxId=false", "", body(v2))
		c.ok("GET /schemas/ids/2/schema", "", v2)
		c.ok("GET /schemas/ids/1/subjects", "", `["a","b"]`)
		c.ok("GET /schemas/ids/1/versions", "", `[{"subject":"a","version":1},{"subject":"b","version":1}]`)
		c.ok("GET /schemas?latestOnly=True&subjectPrefix=a", "", "["+body(v2, at("a", 2, 2))+"]")
		c.ok("GET /schemas/types", "", `["AVRO"]`)

		c.fails("GET /subjects/c/versions", "", 40401)
		c.fails("POST /subjects/c", body(v1), 40401)
		c.fails("GET /subjects/a/versions/3", "", 40402)
		c.fails("GET /subjects/a/versions/0", "", 42202)
		c.fails("GET /schemas/ids/9", "", 40403)
		c.fails("POST /subjects/a", body(broken), 40403)
		c.fails("GET /subjects?limit=many", "", 400)
		c.fails("GET /associations/resources/-/a", "", 404)
		c.fails("PUT /subjects", "", 405)
	})
}

func TestBadSchemasChangeNothing(t *testing.T) {
	bothWays(t, func(c client) {
		const call = "POST /subjects/a/versions"
		require.Contains(c.t, c.fails(call, `{"schema":`+v1+`}`, 42201), "must be a string")
		require.Contains(c.t, c.fails(call, v1, 42201), `in the field "schema"`)
		require.Contains(c.t, c.fails(call, body(`{"type":"integer"}`), 42201), "integer")
		require.Contains(c.t, c.fails(call, body("message A {}", `"schemaType":"PROTOBUF"`), 42201), "only with AVRO")
		require.Contains(c.t, c.fails(call, body(user, uses), 42201), "does not exist")
		c.fails(call, body(strings.Repeat("[", 100_000)), 42201)
		c.fails(call, body(`"int"`+strings.Repeat(" ", 2<<20)), 42209)
		c.fails(call, body(`"int"`+strings.Repeat("\n", 600_000)), 42209)
		c.fails(call, `{"schema"`, 400)
		c.fails(call, `[]`, 400)
		c.fails("POST /subjects/a%00/versions", body(v1), 42208)
		c.ok("GET /subjects?deleted=true", "", `[]`)
		c.add("a", v1, 1, 1)
	})
}

func TestCompatibility(t *testing.T) {
	bothWays(t, func(c client) {
		c.ok("POST /compatibility/subjects/a/versions/latest", body(v1), `{"is_compatible":true}`)
		c.add("a", v1, 1, 1)
		require.Regexp(c.t, "BACKWARD.*cannot read version 1.*qty", c.fails("POST /subjects/a/versions", body(broken), 409))
		c.ok("POST /compatibility/subjects/a/versions?verbose=true", body(v2), `{"is_compatible":true,"messages":[]}`)
		_, reply := c.do("POST /compatibility/subjects/a/versions/1", body(broken))
		require.Regexp(c.t, `"is_compatible":false.*qty`, reply)
		c.fails("POST /compatibility/subjects/a/versions/2", body(v2), 40402)

		c.ok("GET /config", "", `{"compatibilityLevel":"BACKWARD"}`)
		c.ok("PUT /config", `{"compatibility":"full"}`, `{"compatibility":"FULL"}`)
		c.fails("POST /subjects/a/versions", body(v2), 409)
		c.fails("GET /config/a", "", 40408)
		c.ok("GET /config/a?defaultToGlobal=true", "", `{"compatibilityLevel":"FULL"}`)
		c.fails("PUT /config/a", `{"compatibility":"SIDEWAYS"}`, 42203)
		c.fails("PUT /config/a", `{"compatibilityLevel":"NONE"}`, 42203)
		c.ok("PUT /config/a", `{"compatibility":"NONE"}`, `{"compatibility":"NONE"}`)
		c.add("a", broken, 2, 2)
		c.ok("DELETE /config/a", "", `{"compatibilityLevel":"NONE"}`)
		c.fails("DELETE /config/a", "", 40401)
		c.ok("DELETE /config", "", `{"compatibilityLevel":"FULL"}`)
		c.ok("GET /config", "", `{"compatibilityLevel":"BACKWARD"}`)
	})
}

func TestDeletion(t *testing.T) {
	bothWays(t, func(c client) {
		c.add("a", v1, 1, 1)
		c.add("a", v2, 2, 2)
		c.fails("DELETE /subjects/a/versions/2?permanent=true", "", 40407)
		c.ok("DELETE /subjects/a/versions/latest", "", `2`)
		c.fails("DELETE /subjects/a/versions/2", "", 40406)
		c.fails("GET /subjects/a/versions/2", "", 40402)
		c.ok("GET /subjects/a/versions?deleted=true", "", `[1,2]`)
		c.ok("GET /subjects/a/versions?deletedOnly=true", "", `[2]`)
		c.ok("POST /subjects/a?deleted=true", body(v2), body(v2, at("a", 2, 2)))
		c.ok("GET /schemas/ids/2", "", body(v2))
		c.add("a", v2, 3, 2)
		c.ok("DELETE /subjects/a/versions/2?permanent=true", "", `2`)

		c.ok("PUT /config/a", `{"compatibility":"NONE"}`, `{"compatibility":"NONE"}`)
		c.fails("DELETE /subjects/a?permanent=true", "", 40405)
		c.ok("DELETE /subjects/a", "", `[1,3]`)
		c.fails("DELETE /subjects/a", "", 40404)
		c.fails("GET /config/a", "", 40408)
		c.ok("GET /subjects", "", `[]`)
		c.ok("GET /subjects?deleted=true", "", `["a"]`)
		c.ok("DELETE /subjects/a?permanent=true", "", `[1,3]`)
		c.fails("DELETE /subjects/a", "", 40401)
		c.fails("GET /schemas/ids/1", "", 40403)
		c.add("a", broken, 1, 3)
	})
}

func TestReferences(t *testing.T) {
	bothWays(t, func(c client) {
		c.add("r", v1, 1, 1)
		c.fails("POST /subjects/u/versions", body(user), 42201)
		c.add("u", user, 1, 2, uses)
		c.ok("GET /schemas/ids/2", "", body(user, uses))
		c.ok("GET /subjects/r/versions/1/referencedby", "", `[2]`)
		c.add("r", v2, 2, 3)
		c.add("u", user, 2, 4, strings.Replace(uses, "1", "2", 1))
		c.fails("DELETE /subjects/r/versions/1", "", 42206)
		c.fails("DELETE /subjects/r", "", 42206)
		c.ok("DELETE /subjects/u", "", `[1,2]`)
		c.ok("DELETE /subjects/r", "", `[1,2]`)
	})
}

func TestModes(t *testing.T) {
	bothWays(t, func(c client) {
		c.add("a", v1, 1, 1)
		c.ok("GET /mode", "", `{"mode":"READWRITE"}`)
		c.fails("GET /mode/a", "", 40409)
		c.fails("PUT /mode", `{"mode":"OFF"}`, 42204)
		c.fails("POST /subjects/b/versions", body(v2, `"id":70`), 42205)

		c.ok("PUT /mode", `{"mode":"READONLY"}`, `{"mode":"READONLY"}`)
		c.add("a", v1, 1, 1)
		c.fails("POST /subjects/a/versions", body(v2), 42205)
		c.fails("DELETE /subjects/a", "", 42205)
		c.fails("PUT /config", `{"compatibility":"NONE"}`, 42205)

		c.ok("PUT /mode/b", `{"mode":"IMPORT"}`, `{"mode":"IMPORT"}`)
		c.ok("POST /subjects/b/versions", body(v2, `"id":70,"version":5`), body(v2, at("b", 5, 70)))
		c.ok("POST /subjects/b/versions", body(broken, `"id":60,"version":2`), body(broken, at("b", 2, 60)))
		require.Contains(c.t, c.fails("POST /subjects/b/versions", body(`"int"`, `"id":1`), 42205), "another schema")
		c.fails("POST /subjects/b/versions", body(`"int"`, `"id":80,"version":5`), 42205)
		c.ok("GET /subjects/b/versions", "", `[2,5]`)
		c.ok("PUT /mode/b", `{"mode":"READWRITE"}`, `{"mode":"READWRITE"}`)
		c.add("b", `["null",`+v2+`]`, 6, 71)

		c.ok("PUT /mode", `{"mode":"READONLY_OVERRIDE"}`, `{"mode":"READONLY_OVERRIDE"}`)
		c.fails("DELETE /subjects/b", "", 42205)
	})
}

func TestOutsideOutageIsUnavailable(t *testing.T) {
	outside := serve(t, own(t))
	c := serve(t, over(t, outside))
	c.add("a", v1, 1, 1)
	outside.Close()
	c.add("a", v1, 1, 1)
	c.ok("GET /schemas/ids/1", "", body(v1))
	c.ok("GET /subjects/a/versions/latest", "", body(v1, at("a", 1, 1)))
	c.fails("GET /schemas/ids/2", "", 50301)
	c.fails("POST /subjects/a/versions", body(v2), 50301)
}

func TestTokensBoundWhatIsSeenAndChanged(t *testing.T) {
	token := func(name string, can api.Scope, streams ...string) api.Token {
		return api.Token{Name: name, Token: name + "-0123456789abcdef", Can: []api.Scope{can}, Streams: streams}
	}
	tokens := []api.Token{token("root", api.CanAdmin), token("owner", api.CanAdmin, "web.*"),
		token("sender", api.CanIngest, "web.*"), token("reader", api.CanRead), token("eraser", api.CanDelete)}
	anyone := serve(t, own(t), tokens...)
	as := func(i int) client { return client{anyone.Server, t, tokens[i].Token} }
	root, owner, sender, reader, eraser := as(0), as(1), as(2), as(3), as(4)

	root.add("r", v1, 1, 1)
	owner.add("web.a-value", v2, 1, 2)
	root.add("pay-value", v2, 1, 2)
	root.add("pay-key", user, 1, 3, strings.Replace(uses, `"r"`, `"web.a-value"`, 1))
	anyone.fails("GET /subjects", "", 40101)
	eraser.fails("GET /subjects", "", 40301)
	reader.ok("GET /subjects", "", `["pay-key","pay-value","r","web.a-value"]`)
	reader.fails("DELETE /subjects/r", "", 40301)

	sender.ok("GET /subjects", "", `["web.a-value"]`)
	sender.ok("GET /schemas", "", "["+body(v2, at("web.a-value", 1, 2))+"]")
	sender.ok("GET /schemas/ids/2/subjects", "", `["web.a-value"]`)
	sender.ok("GET /subjects/web.a-value/versions/1/referencedby", "", `[]`)
	sender.ok("POST /subjects/web.a-value", body(v2), body(v2, at("web.a-value", 1, 2)))
	sender.fails("GET /schemas/ids/1", "", 40403)
	sender.fails("GET /subjects/r/versions", "", 40301)
	sender.fails("GET /subjects/-value/versions", "", 40301)
	sender.fails("POST /subjects/web.b-value/versions", body(v1), 40301)

	owner.fails("POST /subjects/web.b-value/versions", body(user, uses), 40301)
	owner.fails("POST /subjects/web.b-value/versions", body(v1, `"id":9`), 40301)
	owner.fails("PUT /config", `{"compatibility":"NONE"}`, 40301)
	owner.ok("PUT /config/web.a-value", `{"compatibility":"NONE"}`, `{"compatibility":"NONE"}`)
}
