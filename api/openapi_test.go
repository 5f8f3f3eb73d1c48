package api

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"

	"headgate/api/client"
	"headgate/protocol"
)

var document = sync.OnceValues(func() (*openapi3.T, error) {
	text, err := openAPIJSON()
	if err != nil {
		return nil, err
	}
	return openapi3.NewLoader().LoadFromData(text)
})

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

// requireDescribed checks a reply against the document, unless its route is not Headgate's.
func requireDescribed(t *testing.T, response *http.Response, body []byte) {
	t.Helper()
	doc, err := document()
	require.NoError(t, err)
	for template, item := range doc.Paths.Map() {
		operation := item.GetOperation(response.Request.Method)
		if operation == nil || !protocol.Glob(pathParameter.ReplaceAllString(template, "?*"), response.Request.URL.Path) {
			continue
		}
		described := operation.Responses.Status(response.StatusCode)
		if described == nil && response.StatusCode >= 400 {
			described = operation.Responses.Default()
		}
		require.NotNil(t, described, "%s does not list status %d", template, response.StatusCode)
		for name := range described.Value.Headers {
			require.NotEmpty(t, response.Header.Get(name), name)
		}
		contentType := response.Header.Get("Content-Type")
		media := described.Value.Content.Get(contentType)
		require.NotNil(t, media, "%s does not list %q", template, contentType)
		if contentType == "text/event-stream" {
			continue
		}
		for values := json.NewDecoder(bytes.NewReader(body)); values.More(); {
			var value any
			require.NoError(t, values.Decode(&value))
			require.NoError(t, media.Schema.Value.VisitJSON(value, openapi3.VisitAsResponse()))
		}
	}
}

func TestDocumentIsValidAndListsEveryRoute(t *testing.T) {
	s := newSite(t, Config{})
	doc, err := openapi3.NewLoader().LoadFromData([]byte(s.do("GET /openapi.json", "").is(200).body))
	require.NoError(t, err)
	require.NoError(t, doc.Validate(t.Context()))

	var served, described []string
	for _, route := range s.door.router.Routes() {
		if route.Method != http.MethodHead {
			served = append(served, route.Method+" "+route.Path)
		}
	}
	for path, item := range doc.Paths.Map() {
		for method := range item.Operations() {
			described = append(described, method+" "+pathParameter.ReplaceAllString(path, ":$1"))
		}
	}
	require.ElementsMatch(t, served, described)
}

// A handler's answer to an unknown parameter lists those that it knows.
func TestDocumentListsEveryParameter(t *testing.T) {
	s := newSite(t, Config{})
	doc, err := document()
	require.NoError(t, err)
	for path, item := range doc.Paths.Map() {
		if !strings.HasPrefix(path, "/v1/") {
			continue
		}
		for method, operation := range item.Operations() {
			described := map[string][]string{}
			for _, p := range slices.Concat(item.Parameters, operation.Parameters) {
				described[p.Value.In] = append(described[p.Value.In], p.Value.Name)
			}
			known := func(a answer) []string {
				_, list, _ := strings.Cut(a.is(400).report().Errors[0].Message, "expected one of ")
				list, _, _ = strings.Cut(list, ";")
				return slices.DeleteFunc(strings.Split(list, ", "), func(name string) bool { return name == "token" })
			}
			call := method + " " + pathParameter.ReplaceAllString(path, "x")
			require.ElementsMatch(t, described["query"], known(s.do(call+"?zzzzzzzz=1", "")), call)
			if described["header"] != nil {
				require.ElementsMatch(t, described["header"], known(s.do(call, "", "Headgate-"+strings.Repeat("Z", 40)+": 1")), call)
			}
		}
	}
}

func TestDocumentListsEveryField(t *testing.T) {
	doc, err := document()
	require.NoError(t, err)
	type ingestor struct {
		registered
		Source string `json:"source"`
	}
	for _, c := range []struct {
		schema string
		value  any
	}{
		{"Problem", protocol.Problem{}}, {"Error", errorBody{}}, {"Report", protocol.Report{}},
		{"IngestorReport", protocol.IngestorReport{}}, {"Range", protocol.Range{}}, {"SchemaRef", protocol.SchemaRef{}},
		{"Moment", protocol.Moment{}}, {"Previewed", protocol.Previewed{}}, {"Stream", protocol.StreamInfo{}},
		{"Record", client.Record{}}, {"DeadLetterResult", protocol.DeadLetterResult{}}, {"Ingestor", ingestor{}},
		{"Match", protocol.Match{}}, {"Destination", protocol.DestinationStatus{}}, {"Gateway", controlled{}},
		{"Node", protocol.NodeStatus{}}, {"Status", nodeStatus{}}, {"Status", client.Status{}},
	} {
		var names []string
		for _, field := range reflect.VisibleFields(reflect.TypeOf(c.value)) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				names = append(names, name)
			}
		}
		require.ElementsMatch(t, names, slices.Collect(maps.Keys(doc.Components.Schemas[c.schema].Value.Properties)), c.schema)
	}
}
