//go:build linux

package main

import (
	"io"
	"net/http"
	"os"
	"time"

	"github.com/gin-gonic/gin"
)

// serveCeiling is the most that any server on Headgate's HTTP stack could do: it reads a body,
// drops it, and writes a reply as long as Headgate's.
func serveCeiling(addr string) error {
	reply := []byte(`{"id":"0198c5e0-7b1a-7c3e-9f4d-2a6b8c0d1e2f","stream":"bench1","ack":"replicated","outcome":"produced","records":1,` +
		`"ingestors":{"default":{"outcome":"produced","delivery":"delivered","offsets":[{"partition":1,"first":10000,"count":1}]}}}`)
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.POST("/v1/ingest/:stream", func(c *gin.Context) {
		if _, err := io.Copy(io.Discard, c.Request.Body); err == nil {
			c.Data(http.StatusOK, "application/json", reply)
		}
	})
	s := &http.Server{Addr: addr, Handler: router, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	return s.ListenAndServe()
}

func ceilingCommand(addr string, _ ends) (config string, command []string, err error) {
	self, err := os.Executable()
	return "", []string{"env", "GOGC=400", self, "-serve-ceiling", addr}, err
}
