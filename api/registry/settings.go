package registry

import (
	"strings"

	"github.com/gin-gonic/gin"

	"headgate/schemas"
)

// setting is the routes of one setting. The API names the compatibility level differently when
// it is read and when it is written.
type setting struct {
	schemas.Setting
	path, readAs, writtenAs string
	invalid                 schemas.Number
}

var settings = []setting{
	{schemas.Compatibility, "/config", "compatibilityLevel", "compatibility", schemas.InvalidLevel},
	{schemas.Mode, "/mode", "mode", "mode", schemas.InvalidMode},
}

func (s setting) get(c *call) (any, error) {
	value, err := c.directory.Get(c.Request.Context(), s.Setting, c.subject, c.flag("defaultToGlobal"))
	return gin.H{s.readAs: value}, err
}

func (s setting) put(c *call) (any, error) {
	var body map[string]any
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	value, _ := body[s.writtenAs].(string)
	if value == "" {
		return nil, schemas.Errorf(s.invalid, "the body needs the field %q, as a string", s.writtenAs)
	}
	value = strings.ToUpper(value)
	return gin.H{s.writtenAs: value}, c.directory.Set(c.Request.Context(), s.Setting, c.subject, value)
}

// reset answers with the value that it removed.
func (s setting) reset(c *call) (any, error) {
	old, err := c.directory.Get(c.Request.Context(), s.Setting, c.subject, false)
	if schemas.IsNotFound(err) {
		return nil, schemas.Errorf(schemas.SubjectNotFound, "subject %.300q has no %s of its own", c.subject, s.Setting)
	}
	if err != nil {
		return nil, err
	}
	return gin.H{s.readAs: old}, c.directory.Set(c.Request.Context(), s.Setting, c.subject, "")
}
