// Package console serves the web console: a page at /, and its files under /console/.
//
// The files are served as they are written, and need no token, since they hold no data. The page
// gets all that it shows from the public API, with the token that its user gives it.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"headgate/api"
)

//go:embed web
var files embed.FS

// policy allows only this server's own files. Trusted Types, with no policy allowed, make the
// browser refuse every call that would parse a string as HTML.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes does not come from package mime, whose table the host can change.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Mount adds the console's routes to a door.
func Mount(door *api.Door) error {
	return fs.WalkDir(files, "web", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := files.ReadFile(name)
		if err != nil {
			return err
		}
		route := "/console" + strings.TrimPrefix(name, "web")
		if name == "web/index.html" {
			route = "/"
		}
		door.Router().Match([]string{http.MethodGet, http.MethodHead}, route, serve(content, contentTypes[path.Ext(name)]))
		return nil
	})
}

func serve(content []byte, contentType string) gin.HandlerFunc {
	tag := fmt.Sprintf(`"%.12x"`, sha256.Sum256(content))
	return func(c *gin.Context) {
		c.Header("Content-Type", contentType)
		c.Header("Content-Security-Policy", policy)
		c.Header("X-Content-Type-Options", "nosniff")
		c.Header("Referrer-Policy", "same-origin")
		c.Header("Cache-Control", "no-cache") // so that an upgrade never mixes old modules with new
		c.Header("ETag", tag)
		http.ServeContent(c.Writer, c.Request, "", time.Time{}, bytes.NewReader(content))
	}
}
