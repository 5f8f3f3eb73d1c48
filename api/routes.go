package api

import (
	"time"

	"github.com/gin-gonic/gin"
)

func (d *Door) mount() {
	d.router.POST("/v1/ingest/:stream", d.ingest)
	d.router.POST("/v1/validate/:stream", d.validate)
}

func (d *Door) extendWriteDeadline(c *gin.Context) {
	setWriteDeadline(c.Writer, time.Now().Add(time.Duration(d.limits.WriteTimeout)))
}
