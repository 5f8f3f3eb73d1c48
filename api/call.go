package api

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"headgate/internal/nearmiss"
	"headgate/protocol"
)

// call is an authenticated call of a route other than those that send records. A handler takes
// the parameters that it knows, and then calls check.
type call struct {
	door   *Door
	gin    *gin.Context
	caller *Caller
	// fromPeer is set when another node makes the call on the caller's behalf.
	fromPeer bool

	query  url.Values
	known  []string
	faults []error
}

func (d *Door) newCall(c *gin.Context, caller *Caller) *call {
	query, err := url.ParseQuery(c.Request.URL.RawQuery)
	k := &call{door: d, gin: c, caller: caller, query: query, known: []string{"token"}}
	if err != nil {
		k.faults = append(k.faults, refuse(codeBadParameter, "the query cannot be read: %v", err))
	}
	return k
}

// check returns an error unless the caller may do this, and the parameters are all right. An
// unknown one is refused, since a mistyped filter would widen a drop.
func (c *call) check(need Scope, stream string) error {
	if refusal := c.caller.May(need, stream); refusal != nil {
		return refusal
	}
	return c.checkParameters()
}

func (c *call) checkParameters() error {
	for _, name := range slices.Sorted(maps.Keys(c.query)) {
		if !slices.Contains(c.known, name) && len(c.faults) < protocol.MaxProblems {
			c.faults = append(c.faults, refuse(codeBadParameter, "unknown parameter %.64q; %s", name, nearmiss.Hint(name, c.known)))
		}
	}
	return errors.Join(c.faults...)
}

// parse calls read if the parameter is given. want says what read accepts.
func (c *call) parse(name, want string, read func(string) bool) {
	c.known = append(c.known, name)
	switch values := c.query[name]; {
	case len(values) > 1:
		c.faults = append(c.faults, refuse(codeBadParameter, "the parameter %s is given twice", name))
	case len(values) == 1 && !read(values[0]):
		c.faults = append(c.faults, refuse(codeBadParameter, "the parameter %s must be %s, not %.64q", name, want, values[0]))
	}
}

func (c *call) text(name string) (value string) {
	c.parse(name, "a name", func(s string) bool {
		value = s
		return s != ""
	})
	return value
}

// flag is true for a parameter without a value.
func (c *call) flag(name string) (on bool) {
	c.parse(name, "true or false", func(s string) bool {
		value, err := strconv.ParseBool(s)
		on = value || s == ""
		return err == nil || s == ""
	})
	return on
}

func (c *call) number(name string, fallback int64) int64 {
	c.parse(name, "a whole number, 0 or more", func(s string) bool {
		n, err := strconv.ParseInt(s, 10, 64)
		fallback = n
		return err == nil && n >= 0
	})
	return fallback
}

func (c *call) duration(name string, most time.Duration) (value time.Duration) {
	c.parse(name, "a duration such as 10s, up to "+most.String(), func(s string) bool {
		d, err := time.ParseDuration(s)
		value = d
		return err == nil && d >= 0 && d <= most
	})
	return value
}

// reply answers 200 with value.
func (c *call) reply(value any) error {
	c.door.limitWrite(c.gin.Writer)
	writeJSON(c.gin, http.StatusOK, value)
	return nil
}

// only returns the items that keep accepts, as a slice that is never null in JSON.
func only[T any](items []T, keep func(T) bool) []T {
	kept := []T{}
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
