// Package restproxy serves the producing half of the Confluent REST Proxy's API, versions 2 and 3,
// and the listings that its clients call first.
//
// It only translates. Records become the events of ordinary requests, which the engine checks and
// delivers, and reports become the proxy's replies.
package restproxy

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"headgate/api"
	"headgate/protocol"
	"headgate/schemas"
)

// The media types of replies. They are shared by all of them; net/http only reads them.
var (
	v2Type = []string{"application/vnd.kafka.v2+json"}
	v3Type = []string{"application/json"}
)

// Config is what the proxy needs besides a door.
type Config struct {
	Registry *schemas.Registry
	// Transports are asked for the topology of their topics. The one called Cluster is shown as
	// the cluster.
	Transports map[string]protocol.Transport
	Cluster    string
}

type proxy struct {
	Config

	door  *api.Door
	known schemaCache
}

// Mount adds the proxy's routes to a door.
func Mount(door *api.Door, config Config) {
	p := &proxy{Config: config, door: door}
	router := door.Router()
	route := func(method, path string, mediaType []string, handle func(*call) *failure) {
		for _, end := range []string{"", "/"} { // the REST Proxy takes both
			router.Handle(method, path+end, p.serve(mediaType, handle))
		}
	}
	route(http.MethodPost, "/topics/:topic", v2Type, (*call).produceV2)
	route(http.MethodPost, "/topics/:topic/partitions/:partition", v2Type, (*call).produceV2)
	for path, list := range listingsV2 {
		route(http.MethodGet, path, v2Type, list.serve)
	}
	for _, prefix := range []string{"/topics", "/brokers", "/consumers"} {
		door.ShapeErrors(prefix, shape(v2Type))
	}

	for _, prefix := range []string{"/v3", "/kafka/v3"} { // Confluent Cloud and Server use the second
		clusters := prefix + "/clusters"
		route(http.MethodPost, clusters+"/:cluster/topics/:topic/records", v3Type, (*call).produceV3)
		route(http.MethodPost, clusters+`/:cluster/topics/:topic/records\:batch`, v3Type, (*call).produceBatch)
		for path, list := range listingsV3 {
			route(http.MethodGet, clusters+path, v3Type, list.serve)
		}
		door.ShapeErrors(prefix+"/", shape(v3Type))
	}
}

// call is one request to the proxy.
type call struct {
	*proxy

	http      *gin.Context
	mediaType []string
	caller    *api.Caller
	mayIngest bool
	topic     string // from the path; empty if it has none

	reply    []byte
	borrowed *[]byte // from replies, and reply started as it

	// What follows is for producing, and keeps its memory from one call to the next.
	decoded  []byte  // the keys and values that do not lie in the body as they are stored
	entries  []entry // of version 3, one for each event
	retained bool    // the engine may still read decoded
	layout   *layout
	keys     keyEncoder
	reporter reporter
	// recent holds the schemas last named for a key and a value, while their body is held.
	recent [2]recentSchema
}

var (
	calls   = sync.Pool{New: func() any { return new(call) }}
	replies = sync.Pool{New: func() any { return new([]byte) }}
)

// serve authenticates a call for a handler, and writes the failure that it returns, if any.
func (p *proxy) serve(mediaType []string, handle func(*call) *failure) gin.HandlerFunc {
	return func(g *gin.Context) {
		caller, refusal := p.door.Authenticate(g)
		if refusal != nil {
			refused(refusal).write(g, mediaType)
			return
		}
		c := calls.Get().(*call)
		c.proxy, c.http, c.mediaType, c.caller, c.topic = p, g, mediaType, caller, g.Param("topic")
		if f := handle(c); f != nil {
			f.write(g, mediaType)
		}
		c.reset()
		c.proxy, c.http, c.caller = nil, nil, nil
		calls.Put(c)
	}
}

// reset forgets a body's records.
func (c *call) reset() {
	const maxPooledBytes, maxPooledEntries = 4 << 20, 16 << 10
	if c.retained || cap(c.decoded) > maxPooledBytes {
		c.decoded = nil
	}
	if c.borrowed != nil && cap(c.reply) <= maxPooledBytes {
		*c.borrowed = c.reply[:0]
		replies.Put(c.borrowed)
	}
	if cap(c.entries) > maxPooledEntries {
		c.entries = nil
	}
	clear(c.entries)
	c.keys.release()
	c.decoded, c.entries, c.retained, c.recent = c.decoded[:0], c.entries[:0], false, [2]recentSchema{}
	c.reply, c.borrowed = nil, nil
}

// beginReply is called once records have been sent. Calls that wait hold no buffer, so a few
// serve them all, and stay in the processor's cache.
func (c *call) beginReply() {
	c.borrowed = replies.Get().(*[]byte)
	c.reply = *c.borrowed
}

// mayProduce is checked before a body is read. What each record needs is checked when it is sent.
func (c *call) mayProduce() *failure {
	need := api.CanIngest
	if c.mayIngest = c.caller.Can(need); !c.mayIngest && c.caller.Can(api.CanDelete) {
		need = api.CanDelete
	}
	if refusal := c.caller.May(need, c.topic); refusal != nil {
		return refused(refusal)
	}
	return c.checkTopic()
}

func (c *call) checkTopic() *failure {
	if err := protocol.CheckStream(c.topic); err != nil {
		return failf(topicNotFound, "bad_stream", "the topic: %v", err)
	}
	return nil
}

// readBody admits a call that produces, and reads all of it.
func (c *call) readBody() (*api.Body, *failure) {
	if f := c.mayProduce(); f != nil {
		return nil, c.record(f)
	}
	body, refusal := c.door.ReadBody(c.http, c.caller)
	if refusal != nil {
		return nil, c.record(refused(refusal))
	}
	return body, nil
}

// record shows a failure that the engine did not see to those who watch requests.
func (c *call) record(f *failure) *failure {
	c.door.Refuse(c.caller.NewRequest(c.topic), &f.Refusal)
	return f
}

// answer sends the reply that has been built.
func (c *call) answer(status int) {
	const buffered = 2 << 10 // net/http counts a reply this small itself, and never waits to write it
	if len(c.reply) > buffered {
		c.http.Header("Content-Length", strconv.Itoa(len(c.reply)))
		c.limitWrite()
	}
	write(c.http, c.mediaType, status, c.reply)
}

func (c *call) limitWrite() {
	deadline := time.Now().Add(time.Duration(c.door.Limits().WriteTimeout))
	_ = http.NewResponseController(c.http.Writer).SetWriteDeadline(deadline) // if the connection is gone, so is the write
}

func write(g *gin.Context, mediaType []string, status int, text []byte) {
	g.Writer.Header()["Content-Type"] = mediaType
	api.SetStatus(g, status)
	_, _ = g.Writer.Write(text) // a caller that has left cannot be told
}
