package api

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/gin-gonic/gin"
)

// checkBrowser keeps other sites' pages out, and lets in those that a token lists.
//
// Without tokens, being on this machine is the only credential. A page can borrow it by posting
// across origins, or by pointing its own name at 127.0.0.1: hence the checks of Origin and Host.
func (d *Door) checkBrowser(c *gin.Context) *Refusal {
	r := c.Request
	if d.anyone != nil && !d.config.NoAuth && !isLoopback(r.Host) {
		return refuse(codeForeignHost, "a server without tokens answers only as localhost, not as %.100q: add tokens to its config, or start it with --no-auth", r.Host)
	}
	origin := foreignOrigin(r)
	if origin == "" {
		return nil
	}
	h := c.Writer.Header()
	h.Add("Vary", "Origin")
	if !matchAny(d.origins, origin) {
		return refuse(codeForeignOrigin, "pages of %.100q may not call this server: list that origin in a token's origins", origin)
	}
	h.Set("Access-Control-Allow-Origin", origin)
	h.Set("Access-Control-Expose-Headers", "Retry-After, "+unansweredHeader)
	if r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != "" {
		h.Set("Access-Control-Allow-Methods", "GET, POST, PUT, DELETE")
		h.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		h.Set("Access-Control-Max-Age", "7200")
		c.AbortWithStatus(http.StatusNoContent)
	}
	return nil
}

// foreignOrigin returns the origin of the page that made a request, unless this server served
// it. Sec-Fetch-Site, which a page cannot set, tells so behind a proxy that rewrites Host.
func foreignOrigin(r *http.Request) string {
	origin := first(r.Header, "Origin")
	if origin == "" || first(r.Header, "Sec-Fetch-Site") == "same-origin" {
		return ""
	}
	if _, host, _ := strings.Cut(origin, "://"); host != "" && strings.EqualFold(host, r.Host) {
		return ""
	}
	return origin
}

// isLoopback reports whether a Host header names this machine in a way that DNS cannot change.
func isLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	if name == "127.0.0.1" || name == "" || strings.EqualFold(name, "localhost") {
		return true
	}
	addr, err := netip.ParseAddr(name)
	return err == nil && addr.IsLoopback()
}
