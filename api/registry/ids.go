package registry

import (
	"slices"
	"strconv"

	"github.com/gin-gonic/gin"

	"headgate/protocol"
	"headgate/schemas"
)

// id reads the path's id. One that the caller may not see does not exist.
func (c *call) id() (int, error) {
	id, err := strconv.ParseInt(c.Param("id"), 10, 32)
	if err != nil {
		return 0, schemas.Errorf(schemas.SchemaNotFound, "%.40q is not a schema id", c.Param("id"))
	}
	return int(id), c.checkSeesID(int(id))
}

func (c *call) checkSeesID(id int) error {
	if c.caller.SeesAll() {
		return nil
	}
	uses, err := c.uses(id, true)
	if err == nil && len(uses) == 0 {
		return schemas.NoID(id)
	}
	return err
}

// uses returns the versions with an id that the caller sees.
func (c *call) uses(id int, deleted bool) ([]protocol.SchemaRef, error) {
	uses, err := c.directory.Uses(c.Request.Context(), id, deleted)
	return slices.DeleteFunc(uses, func(use protocol.SchemaRef) bool { return !c.sees(use.Subject) }), err
}

func (c *call) definition() (schemas.Definition, error) {
	id, err := c.id()
	if err != nil {
		return schemas.Definition{}, err
	}
	return c.directory.ByID(c.Request.Context(), id)
}

func getByID(c *call) (any, error) { return c.definition() }

func getTextByID(c *call) (any, error) {
	d, err := c.definition()
	return text(d.Text), err
}

func (c *call) usesOfID() ([]protocol.SchemaRef, error) {
	id, err := c.id()
	if err != nil {
		return nil, err
	}
	return c.uses(id, c.flag("deleted"))
}

func listSubjectsOfID(c *call) (any, error) {
	uses, err := c.usesOfID()
	if err != nil {
		return nil, err
	}
	subjects := make([]string, len(uses))
	for i, use := range uses {
		subjects[i] = use.Subject
	}
	slices.Sort(subjects)
	return page(c, slices.Compact(subjects))
}

func listVersionsOfID(c *call) (any, error) {
	uses, err := c.usesOfID()
	if err != nil {
		return nil, err
	}
	versions := make([]gin.H, len(uses))
	for i, use := range uses {
		versions[i] = gin.H{"subject": use.Subject, "version": use.Version}
	}
	return page(c, versions)
}

func listSchemas(c *call) (any, error) {
	entries, err := c.directory.Entries(c.Request.Context(), c.flag("deleted"), c.flag("latestOnly"))
	if err != nil {
		return nil, err
	}
	return page(c, slices.DeleteFunc(entries, func(e schemas.Entry) bool { return !c.lists(e.Subject) }))
}
