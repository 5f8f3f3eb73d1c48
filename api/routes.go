package api

import (
	_ "embed"
	"encoding/json"
	"net/http"
	"sync"

	"github.com/gin-gonic/gin"
	"go.yaml.in/yaml/v3"
)

func (d *Door) mount() {
	r := d.router
	for _, method := range []string{http.MethodPost, http.MethodDelete} {
		r.Handle(method, "/v1/ingest", d.ingest)
		r.Handle(method, "/v1/ingest/:stream", d.ingest)
		r.Handle(method, "/v1/validate", d.validate)
		r.Handle(method, "/v1/validate/:stream", d.validate)
	}

	d.mountShared(r, d.handle)
	if d.config.Peers != nil {
		d.mountPeers()
	}

	r.GET("/v1/streams", d.handle(d.listStreams))
	r.GET("/v1/streams/:stream/records", d.handle(d.readRecords))

	r.GET("/v1/ingestors", d.handle(d.listIngestors))
	r.GET("/v1/ingestors/:name", d.handle(d.getIngestor))
	r.PUT("/v1/ingestors/:name", d.handle(d.putIngestor))
	r.DELETE("/v1/ingestors/:name", d.handle(d.deleteIngestor))

	r.POST("/v1/drain", d.handle(d.drain))

	// These tell nothing of any stream, and probes have no token.
	for _, method := range []string{http.MethodGet, http.MethodHead} {
		r.Handle(method, "/healthz", alive)
		r.Handle(method, "/readyz", d.ready)
	}
	r.GET("/openapi.json", describe)
}

// mountShared adds the routes that cover all nodes.
func (d *Door) mountShared(r gin.IRouter, handle func(func(*call) error) gin.HandlerFunc) {
	r.GET("/v1/requests", handle(d.listRequests))
	r.GET("/v1/requests/:id", handle(d.getRequest))
	r.GET("/v1/watch", handle(d.watch))

	r.GET("/v1/dead-letters", handle(d.listDeadLetters))
	r.POST("/v1/dead-letters/replay", handle(d.replayDeadLetters))
	r.DELETE("/v1/dead-letters", handle(d.dropDeadLetters))

	r.GET("/v1/status", handle(d.status))
	r.GET("/v1/transports", handle(d.listTransports))
	r.GET("/v1/gateways", handle(d.listGateways))
	r.POST("/v1/gateways/:name/pause", handle(d.controlGateway(Gateways.Pause)))
	r.POST("/v1/gateways/:name/resume", handle(d.controlGateway(Gateways.Resume)))
}

// handle authenticates a call, and answers for a handler that returns an error.
func (d *Door) handle(handler func(*call) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		caller, refusal := d.Authenticate(c)
		if refusal != nil {
			refusal.Write(c)
		} else if err := handler(d.newCall(c, caller)); err != nil {
			fail(c, err)
		}
	}
}

//go:embed openapi.yaml
var openAPIYAML []byte

var openAPIJSON = sync.OnceValues(func() ([]byte, error) {
	var document map[string]any
	if err := yaml.Unmarshal(openAPIYAML, &document); err != nil {
		return nil, err
	}
	return json.Marshal(document)
})

func describe(c *gin.Context) {
	text, err := openAPIJSON()
	if err != nil {
		fail(c, err)
		return
	}
	writeText(c, http.StatusOK, text)
}
