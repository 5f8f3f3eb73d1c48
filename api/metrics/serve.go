package metrics

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"headgate/api"
	"headgate/protocol"
)

// Sources are the parts that keep counts of their own, which are read at each scrape.
type Sources struct {
	Engine interface {
		Destinations() []protocol.DestinationStatus
		Panics() int64
		Ready() error
	}
	Journal  interface{ LettersMade() int64 }
	Gateways interface {
		Statuses() []protocol.GatewayStatus
	}
	Version string
}

// Mount serves /metrics and /metrics/recent to callers with the read scope, and samples the
// counts for the latter until stop is called.
func (m *Metrics) Mount(door *api.Door, sources Sources) (stop func()) {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	door.Router().GET("/metrics", reading(door, func(c *gin.Context, caller *api.Caller) {
		own := prometheus.NewRegistry()
		own.MustRegister(scrape{m, sources, caller})
		all := prometheus.Gatherers{own}
		if caller.SeesAll() {
			all = append(all, process)
		}
		promhttp.HandlerFor(all, promhttp.HandlerOpts{}).ServeHTTP(c.Writer, c.Request)
	}))
	door.Router().GET("/metrics/recent", reading(door, func(c *gin.Context, caller *api.Caller) {
		c.JSON(http.StatusOK, m.history.recent(c.Query("stream"), func(stream string) bool { return sees(caller, stream) }))
	}))

	ctx, cancel := context.WithCancel(context.Background())
	var sampling sync.WaitGroup
	sampling.Go(func() { m.keepHistory(ctx) })
	return func() {
		cancel()
		sampling.Wait()
	}
}

func reading(door *api.Door, handle func(*gin.Context, *api.Caller)) gin.HandlerFunc {
	return func(c *gin.Context) {
		caller, refusal := door.Authorize(c, api.CanRead, "")
		if refusal != nil {
			refusal.Write(c)
			return
		}
		// This fails only if the connection has gone.
		_ = http.NewResponseController(c.Writer).SetWriteDeadline(time.Now().Add(time.Duration(door.Limits().WriteTimeout)))
		c.Header("Cache-Control", "no-store")
		handle(c, caller)
	}
}
