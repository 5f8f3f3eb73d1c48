package registry

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"

	"headgate/api"
	"headgate/protocol"
	"headgate/schemas"
)

// version reads the path's version. A path without one names them all.
func (c *call) version() (int, error) {
	given, ok := c.Params.Get("version")
	if !ok {
		return schemas.AllVersions, nil
	}
	if strings.EqualFold(given, "latest") || given == "-1" {
		return schemas.Latest, nil
	}
	n, err := strconv.ParseInt(given, 10, 32)
	if err != nil || n < 1 {
		return 0, schemas.Errorf(schemas.InvalidVersion, `%.40q is not a version: use a number from 1 to 2147483647, or "latest"`, given)
	}
	return int(n), nil
}

// proposed reads the schema in the body. Its references would show it other subjects' types, so
// the caller must see those too.
func (c *call) proposed() (schemas.Entry, error) {
	var e schemas.Entry
	if err := c.decode(&e); err != nil {
		return e, err
	}
	for _, ref := range e.References {
		if !c.sees(ref.Subject) {
			return e, schemas.Errorf(40301, "the token %q may not use the subject %.300q, which the schema refers to", c.caller.Name(), ref.Subject)
		}
	}
	// Clients write "no id" and "no version" as 0 or -1.
	e.SchemaRef = protocol.SchemaRef{Subject: c.subject, Version: max(e.Version, 0), ID: max(e.ID, 0)}
	return e, nil
}

// lists reports whether the caller sees a subject and it starts with the subjectPrefix parameter,
// in which ":*:" stands for any context.
func (c *call) lists(subject string) bool {
	return c.sees(subject) && strings.HasPrefix(subject, strings.TrimPrefix(c.Query("subjectPrefix"), ":*:"))
}

// listDeleted lists what is live, with or only what is softly deleted if the parameters say so.
func listDeleted[T comparable](c *call, list func(deleted bool) ([]T, error)) (any, error) {
	only := c.flag("deletedOnly")
	items, err := list(only || c.flag("deleted"))
	if err != nil {
		return nil, err
	}
	if only {
		live, err := list(false)
		if err != nil && !schemas.IsNotFound(err) {
			return nil, err
		}
		isLive := make(map[T]bool, len(live))
		for _, item := range live {
			isLive[item] = true
		}
		items = slices.DeleteFunc(items, func(item T) bool { return isLive[item] })
	}
	return page(c, items)
}

func listSubjects(c *call) (any, error) {
	return listDeleted(c, func(deleted bool) ([]string, error) {
		all, err := c.directory.Subjects(c.Request.Context(), deleted)
		return slices.DeleteFunc(all, func(subject string) bool { return !c.lists(subject) }), err
	})
}

func listVersions(c *call) (any, error) {
	return listDeleted(c, func(deleted bool) ([]int, error) {
		return c.directory.Versions(c.Request.Context(), c.subject, deleted)
	})
}

func (c *call) entry() (schemas.Entry, error) {
	version, err := c.version()
	if err != nil {
		return schemas.Entry{}, err
	}
	return c.directory.Version(c.Request.Context(), c.subject, version, c.flag("deleted"))
}

func getVersion(c *call) (any, error) { return c.entry() }

func getVersionText(c *call) (any, error) {
	e, err := c.entry()
	return text(e.Text), err
}

func listReferrers(c *call) (any, error) {
	version, err := c.version()
	if err != nil {
		return nil, err
	}
	ids, err := c.directory.ReferencedBy(c.Request.Context(), c.subject, version)
	if err != nil {
		return nil, err
	}
	var seen []int
	for _, id := range ids {
		if err := c.checkSeesID(id); err == nil {
			seen = append(seen, id)
		} else if !schemas.IsNotFound(err) {
			return nil, err
		}
	}
	return page(c, seen)
}

func lookUp(c *call) (any, error) {
	e, err := c.proposed()
	if err != nil {
		return nil, err
	}
	return c.directory.Lookup(c.Request.Context(), c.subject, e.Definition, c.flag("deleted"))
}

func register(c *call) (any, error) {
	e, err := c.proposed()
	if err != nil {
		return nil, err
	}
	if e.ID != 0 { // ids belong to all subjects
		if refusal := c.caller.May(api.CanAdmin, ""); refusal != nil {
			return nil, refusal
		}
	}
	return c.directory.Register(c.Request.Context(), e)
}

func check(c *call) (any, error) {
	version, err := c.version()
	if err != nil {
		return nil, err
	}
	e, err := c.proposed()
	if err != nil {
		return nil, err
	}
	breaks, err := c.directory.Check(c.Request.Context(), c.subject, version, e.Definition)
	reply := gin.H{"is_compatible": len(breaks) == 0}
	if len(breaks) > 0 || c.flag("verbose") {
		reply["messages"] = append([]string{}, breaks...)
	}
	return reply, err
}

func deleteSubject(c *call) (any, error) {
	return c.directory.Delete(c.Request.Context(), c.subject, schemas.AllVersions, c.flag("permanent"))
}

func deleteVersion(c *call) (any, error) {
	version, err := c.version()
	if err != nil {
		return nil, err
	}
	deleted, err := c.directory.Delete(c.Request.Context(), c.subject, version, c.flag("permanent"))
	if err != nil {
		return nil, err
	}
	return deleted[0], nil
}
