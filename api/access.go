package api

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"
	"golang.org/x/time/rate"

	"headgate/protocol"
)

// Caller is the holder of a token, or anyone at all on a server without tokens. It is shared by
// all of that token's calls.
type Caller struct {
	token    Token
	digest   [sha256.Size]byte
	bounded  bool          // some streams are out of its reach
	limiter  *rate.Limiter // nil for no limit
	template protocol.Request
}

func newCaller(t Token, server Defaults) *Caller {
	c := &Caller{
		token:   t,
		digest:  sha256.Sum256([]byte(t.Token)),
		bounded: t.Streams != nil && !slices.Contains(t.Streams, "*"),
	}
	if t.Rate > 0 {
		c.limiter = rate.NewLimiter(rate.Limit(t.Rate), cmp.Or(t.Burst, int(math.Ceil(t.Rate))))
	}
	c.template.Principal = t.Name
	server.apply(&c.template)
	t.Defaults.apply(&c.template)
	return c
}

// Name returns the token's name, which is empty on a server without tokens.
func (c *Caller) Name() string { return c.token.Name }

// Can reports whether the caller has a scope.
func (c *Caller) Can(need Scope) bool {
	return slices.Contains(c.token.Can, CanAdmin) || slices.Contains(c.token.Can, need)
}

// Sees reports whether a stream is within the caller's bounds.
func (c *Caller) Sees(stream string) bool { return !c.bounded || matchAny(c.token.Streams, stream) }

// SeesAll reports whether no stream is out of the caller's bounds.
func (c *Caller) SeesAll() bool { return !c.bounded }

// May refuses unless the caller has a scope for a stream. With no stream only the scope is
// checked, and what is shown must be filtered with [Caller.Sees]; but CanAdmin with no stream
// is a change to the whole server, which a token bound to some streams may not make.
func (c *Caller) May(need Scope, stream string) *Refusal {
	switch {
	case !c.Can(need):
		return refuse(codeForbidden, "the token %q lacks the %s scope", c.token.Name, need)
	case stream != "" && !c.Sees(stream):
		return refuse(codeForbidden, "the token %q may not use the stream %.249q", c.token.Name, stream)
	case stream == "" && need == CanAdmin && c.bounded:
		return refuse(codeForbidden, "the token %q is bound to some streams, and this call affects them all", c.token.Name)
	}
	return nil
}

// NewRequest returns a request with the caller's name and defaults. An empty stream is the
// default one, if there is one. The items of its slices are shared: replace them or append.
func (c *Caller) NewRequest(stream string) *protocol.Request {
	r := c.template
	r.Stream = cmp.Or(stream, r.Stream)
	return &r
}

// throttle counts one request against the caller's rate.
func (c *Caller) throttle() *Refusal {
	if c.limiter == nil || c.limiter.Allow() {
		return nil
	}
	return refuse(codeRateLimited, "the token %q is limited to %g requests a second", c.token.Name, c.token.Rate)
}

func matchAny(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return protocol.Glob(pattern, text) })
}

// Authorize finds who is calling, counts the call against their rate, and checks [Caller.May].
func (d *Door) Authorize(c *gin.Context, need Scope, stream string) (*Caller, *Refusal) {
	caller, refusal := d.Authenticate(c)
	if refusal == nil {
		refusal = caller.May(need, stream)
	}
	if refusal != nil {
		return nil, refusal
	}
	return caller, nil
}

// Authenticate is [Door.Authorize] for a route that several scopes may use, or whose stream is
// not yet known. The route must go on to check what the caller may do.
func (d *Door) Authenticate(c *gin.Context) (*Caller, *Refusal) {
	if d.anyone != nil {
		return d.anyone, nil
	}
	caller, refusal := d.checkToken(c)
	if refusal != nil {
		d.count(refusal)
	}
	return caller, refusal
}

func (d *Door) count(refusal *Refusal) {
	if d.config.TurnedAway != nil {
		d.config.TurnedAway(refusal.Code)
	}
}

func (d *Door) checkToken(c *gin.Context) (*Caller, *Refusal) {
	caller, refusal := d.identify(c.Request)
	if refusal != nil {
		SetStatus(c, refusal.Status)
		return nil, refusal
	}
	if origin := foreignOrigin(c.Request); origin != "" && !matchAny(caller.token.Origins, origin) {
		return nil, refuse(codeForeignOrigin, "the token %q does not list %.100q among its origins", caller.Name(), origin)
	}
	if caller.token.HMAC != nil && c.IsWebsocket() {
		return nil, refuse(codeForbidden, "the token %q needs a signed body, which a WebSocket does not have", caller.Name())
	}
	if refusal := caller.throttle(); refusal != nil {
		c.Header("Retry-After", strconv.Itoa(int(math.Ceil(1/caller.token.Rate))))
		return nil, refusal
	}
	return caller, nil
}

// identify compares digests, and all of them, so its time tells nothing of any secret.
func (d *Door) identify(r *http.Request) (*Caller, *Refusal) {
	secret := secretOf(r)
	if secret == "" {
		return nil, refuse(codeUnauthorized, "this server needs a token: send it as `Authorization: Bearer TOKEN`, as a Basic password, or as ?token=")
	}
	digest := sha256.Sum256(append(make([]byte, 0, 128), secret...))
	found := -1
	for i, caller := range d.callers {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], caller.digest[:]), i, found)
	}
	if found < 0 {
		return nil, refuse(codeUnauthorized, "the token is not one of this server's")
	}
	return d.callers[found], nil
}

func secretOf(r *http.Request) string {
	scheme, credentials, _ := strings.Cut(first(r.Header, "Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(credentials)
	}
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	return r.URL.Query().Get("token")
}

// first is [http.Header.Get] for a name that is already canonical.
func first(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}
