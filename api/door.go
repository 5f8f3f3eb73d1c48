// Package api is Headgate's HTTP door: the /v1 API, and the tokens, limits and defaults that it
// shares with the dialects mounted on it.
//
// A dialect's handler calls [Door.Authorize], [Door.ReadBody], [Caller.NewRequest] and
// [Door.Submit], and answers with the [Status] of the report.
package api

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"headgate/internal/panics"
	"headgate/protocol"
)

// Door serves HTTP.
type Door struct {
	config Config
	engine Engine
	limits Limits
	log    *slog.Logger
	router *gin.Engine

	lingerTime time.Duration // a field, so that a test can outlast a stall

	anyone  *Caller // nil if there are tokens
	callers []*Caller
	origins []string // those of all tokens
	shapes  []errorShape

	bodies  sync.Pool
	readers chan struct{} // holds an item for each open watch, wait or read
	started time.Time
	open    context.Context // ends at Close
	close   context.CancelFunc
}

type errorShape struct {
	prefix string
	write  func(*gin.Context, *Refusal)
}

// releaseMode sets gin's process-wide mode once, since doors may be made at the same time.
var releaseMode = sync.OnceFunc(func() { gin.SetMode(gin.ReleaseMode) })

// New returns a door that serves /v1, /healthz, /readyz and /openapi.json.
func New(config Config) (*Door, error) {
	if err := errors.Join(CheckTokens(config.Tokens), config.Defaults.check("defaults."), config.Limits.Check()); err != nil {
		return nil, err
	}
	releaseMode()
	d := &Door{
		config:  config,
		engine:  config.Engine,
		limits:  config.Limits.withDefaults(),
		log:     cmp.Or(config.Logger, slog.Default()),
		router:  gin.New(),
		started: time.Now(),

		lingerTime: lingerTime,
	}
	d.readers = make(chan struct{}, d.limits.MaxReaders)
	d.open, d.close = context.WithCancel(context.Background())
	d.bodies.New = func() any { return newBody(d) }
	for _, t := range config.Tokens {
		d.callers = append(d.callers, newCaller(t, config.Defaults))
		d.origins = append(d.origins, t.Origins...)
	}
	if len(config.Tokens) == 0 {
		d.anyone = newCaller(Token{Can: []Scope{CanAdmin}}, config.Defaults)
	}

	d.router.HandleMethodNotAllowed = true
	d.router.RedirectTrailingSlash = false
	d.router.UseRawPath = true
	d.router.ForwardedByClientIP = false
	d.router.Use(d.guard)
	d.router.NoRoute(func(c *gin.Context) {
		d.turnAway(c, refuse(protocol.CodeNotFound, "nothing is served at %.200q: /openapi.json lists the routes", c.Request.URL.Path))
	})
	d.router.NoMethod(func(c *gin.Context) {
		d.turnAway(c, refuse(codeMethodNotAllowed, "%.200q takes %s, not %.20s", c.Request.URL.Path, c.Writer.Header().Get("Allow"), c.Request.Method))
	})
	d.mount()
	return d, nil
}

func (d *Door) ServeHTTP(w http.ResponseWriter, r *http.Request) { d.router.ServeHTTP(w, r) }

// Server returns an HTTP server for the door, with its limits on headers and idle connections.
// Shutting it down closes the door.
func (d *Door) Server() *http.Server {
	s := &http.Server{
		Handler:           d,
		ReadHeaderTimeout: time.Duration(d.limits.ReadTimeout),
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    int(d.limits.MaxHeader),
		ErrorLog:          slog.NewLogLogger(d.log.Handler(), slog.LevelWarn),
	}
	s.RegisterOnShutdown(d.Close)
	return s
}

// Close ends the calls that would otherwise go on for ever, such as watches. Others finish.
func (d *Door) Close() { d.close() }

// Context returns the context for a call that may go on for ever, such as a WebSocket. It ends
// when the caller leaves or the door is closed.
func (d *Door) Context(c *gin.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(c.Request.Context())
	stop := context.AfterFunc(d.open, cancel)
	return ctx, func() { stop(); cancel() }
}

// Router is where other packages add routes, before the door serves. Their calls have passed the
// checks of Host and Origin, but each handler must call [Door.Authorize] itself.
func (d *Door) Router() gin.IRouter { return d.router }

// Engine returns the engine behind the door.
func (d *Door) Engine() Engine { return d.engine }

// Limits returns the limits in force, with their defaults filled in.
func (d *Door) Limits() Limits { return d.limits }

// ShapeErrors makes write answer the calls under a path prefix that fail outside any handler:
// unknown routes, foreign origins and panics. It is called before the door serves.
func (d *Door) ShapeErrors(prefix string, write func(*gin.Context, *Refusal)) {
	d.shapes = append(d.shapes, errorShape{prefix, write})
}

func (d *Door) turnAway(c *gin.Context, refusal *Refusal) {
	c.Abort()
	for _, shape := range d.shapes {
		if strings.HasPrefix(c.Request.URL.Path, shape.prefix) {
			shape.write(c, refusal)
			return
		}
	}
	refusal.Write(c)
}

const (
	// smallBody is the most that net/http discards by itself to keep a connection.
	smallBody = 256 << 10
	// lingerTime bounds the wait for a body that nobody wants.
	lingerTime = 2 * time.Second
)

// guard runs around every handler.
func (d *Door) guard(c *gin.Context) {
	defer d.recoverPanic(c)
	r := c.Request
	if r.ProtoMajor == 1 && (r.ContentLength < 0 || r.ContentLength > smallBody) {
		c.Header("Connection", "close") // until the body has been read: see bodyTaken
	}
	if r.ContentLength != 0 && r.Method == http.MethodGet {
		setReadDeadline(c.Writer, time.Now().Add(d.lingerTime))
	}
	if refusal := d.checkBrowser(c); refusal != nil {
		d.count(refusal)
		d.turnAway(c, refusal)
	}
	c.Next()
	if r.ContentLength != 0 {
		d.linger(c)
	}
}

// bodyTaken tells guard that the request's body needs no more care.
func bodyTaken(c *gin.Context) {
	if n := c.Request.ContentLength; n < 0 || n > smallBody {
		c.Writer.Header().Del("Connection")
	}
	c.Request.ContentLength = 0
}

// linger discards a body that was left unread. Many clients read no reply until they have sent
// everything, and would see a reset connection in place of the refusal.
func (d *Door) linger(c *gin.Context) {
	setReadDeadline(c.Writer, time.Now().Add(d.lingerTime))
	if c.Writer.Header().Get("Connection") == "close" {
		c.Writer.Flush()
		_, _ = io.CopyN(io.Discard, c.Request.Body, 4*int64(d.limits.MaxBody)) // the reply has gone
	}
}

// recoverPanic stands in for gin's recovery, which logs headers and ends an aborted reply as if
// it were complete.
func (d *Door) recoverPanic(c *gin.Context) {
	cause := recover()
	if cause == nil {
		return
	}
	if err, _ := cause.(error); !errors.Is(err, http.ErrAbortHandler) {
		panics.Log(d.log.With("route", c.FullPath()), "a handler panicked", cause)
		if !c.Writer.Written() {
			d.turnAway(c, refuse(protocol.CodeInternal, "the server failed while handling this call; its log has the stack"))
			return
		}
	}
	panic(http.ErrAbortHandler)
}

// limitWrite bounds the time that a reader may take over what is written next.
func (d *Door) limitWrite(w http.ResponseWriter) {
	setWriteDeadline(w, time.Now().Add(time.Duration(d.limits.WriteTimeout)))
}

// Deadlines fail only on a connection that is already gone, or on a writer that has none.

func setReadDeadline(w http.ResponseWriter, t time.Time) {
	_ = http.NewResponseController(w).SetReadDeadline(t)
}

func setWriteDeadline(w http.ResponseWriter, t time.Time) {
	_ = http.NewResponseController(w).SetWriteDeadline(t)
}
