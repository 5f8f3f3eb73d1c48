// Package registry serves the Confluent Schema Registry API, for Avro, under /registry.
//
// Reading needs the read or the ingest scope, and changing needs admin. A token that is bound to
// some streams sees only their subjects.
package registry

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"

	"headgate/api"
	"headgate/schemas"
)

const (
	prefix    = "/registry"
	mediaType = "application/vnd.schemaregistry.v1+json"
)

// call is one request to the registry.
type call struct {
	*gin.Context
	door      *api.Door
	caller    *api.Caller
	directory schemas.Directory
	subject   string // from the path; empty if it has none
}

// handler returns the reply's body.
type handler func(*call) (any, error)

// Mount adds the registry's routes to a door.
func Mount(door *api.Door, registry *schemas.Registry) {
	door.ShapeErrors(prefix+"/", func(c *gin.Context, refusal *api.Refusal) { fail(c, refusal) })
	router := door.Router().Group(prefix)
	serve := func(need api.Scope, h handler) gin.HandlerFunc {
		return func(c *gin.Context) {
			reply, err := (&call{Context: c, door: door, directory: registry.Directory(), subject: c.Param("subject")}).run(need, h)
			if err != nil {
				fail(c, err)
				return
			}
			write(c, http.StatusOK, reply)
		}
	}
	read := func(method, path string, h handler) { router.Handle(method, path, serve(api.CanRead, h)) }
	change := func(method, path string, h handler) { router.Handle(method, path, serve(api.CanAdmin, h)) }
	constant := func(path string, reply any) {
		read(http.MethodGet, path, func(*call) (any, error) { return reply, nil })
	}

	constant("", struct{}{})
	constant("/", struct{}{})
	constant("/contexts", []string{"."})
	constant("/schemas/types", []string{"AVRO"})
	read(http.MethodGet, "/schemas", listSchemas)
	read(http.MethodGet, "/schemas/ids/:id", getByID)
	read(http.MethodGet, "/schemas/ids/:id/schema", getTextByID)
	read(http.MethodGet, "/schemas/ids/:id/subjects", listSubjectsOfID)
	read(http.MethodGet, "/schemas/ids/:id/versions", listVersionsOfID)

	read(http.MethodGet, "/subjects", listSubjects)
	read(http.MethodPost, "/subjects/:subject", lookUp)
	read(http.MethodGet, "/subjects/:subject/versions", listVersions)
	read(http.MethodGet, "/subjects/:subject/versions/:version", getVersion)
	read(http.MethodGet, "/subjects/:subject/versions/:version/schema", getVersionText)
	read(http.MethodGet, "/subjects/:subject/versions/:version/referencedby", listReferrers)
	change(http.MethodPost, "/subjects/:subject/versions", register)
	change(http.MethodDelete, "/subjects/:subject", deleteSubject)
	change(http.MethodDelete, "/subjects/:subject/versions/:version", deleteVersion)

	read(http.MethodPost, "/compatibility/subjects/:subject/versions", check)
	read(http.MethodPost, "/compatibility/subjects/:subject/versions/:version", check)

	for _, s := range settings {
		for _, path := range []string{s.path, s.path + "/", s.path + "/:subject"} {
			read(http.MethodGet, path, s.get)
			change(http.MethodPut, path, s.put)
			change(http.MethodDelete, path, s.reset)
		}
	}
}

func (c *call) run(need api.Scope, h handler) (any, error) {
	var refusal *api.Refusal
	if c.caller, refusal = c.door.Authenticate(c.Context); refusal != nil {
		return nil, refusal
	}
	if need == api.CanRead && c.caller.Can(api.CanIngest) {
		need = api.CanIngest
	}
	if refusal := c.caller.May(need, streamOf(c.subject)); refusal != nil {
		return nil, refusal
	}
	return h(c)
}

// streamOf is empty only for no subject, which to a token's bounds means all of them.
func streamOf(subject string) string {
	if stream := schemas.StreamOf(subject); stream != "" {
		return stream
	}
	return subject
}

func (c *call) sees(subject string) bool { return c.caller.Sees(streamOf(subject)) }

// flag reads a boolean parameter in any letter case: Python's client writes "True".
func (c *call) flag(name string) bool { return strings.EqualFold(c.Query(name), "true") }

// decode reads the body. Unknown fields are passed over, since clients send what Confluent's
// commercial features use.
func (c *call) decode(into any) error {
	body, refusal := c.door.ReadBody(c.Context, c.caller)
	if refusal != nil {
		return refusal
	}
	defer body.Release()
	err := json.Unmarshal(body.Bytes, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if strings.HasSuffix(wrong.Field, "schema") {
			return schemas.Errorf(schemas.InvalidSchema, `"schema" must be a string that holds the schema's JSON text, not a JSON %s`, wrong.Value)
		}
		if wrong.Field == "" {
			return schemas.Errorf(http.StatusBadRequest, "the body must be a JSON object, not a JSON %s", wrong.Value)
		}
		return schemas.Errorf(http.StatusBadRequest, "the field %q cannot be a JSON %.40s", wrong.Field, wrong.Value)
	}
	if err != nil {
		return schemas.Errorf(http.StatusBadRequest, "the body is not JSON: %v", err)
	}
	return nil
}

// page applies the offset and limit parameters. A negative limit means none.
func page[T any](c *call, items []T) (any, error) {
	offset, offsetErr := strconv.Atoi(c.DefaultQuery("offset", "0"))
	limit, limitErr := strconv.Atoi(c.DefaultQuery("limit", "-1"))
	if offsetErr != nil || limitErr != nil || offset < 0 {
		return nil, schemas.Errorf(http.StatusBadRequest, "offset and limit are whole numbers, and offset is not negative")
	}
	items = items[min(offset, len(items)):]
	if limit >= 0 {
		items = items[:min(limit, len(items))]
	}
	return append([]T{}, items...), nil
}

func fail(c *gin.Context, err error) {
	number := schemas.Number(50001)
	if refusal, ok := errors.AsType[*api.Refusal](err); ok {
		if number = schemas.Number(refusal.Status); number == http.StatusUnauthorized || number == http.StatusForbidden {
			number = number*100 + 1
		}
	} else if e, ok := errors.AsType[*schemas.Error](err); ok {
		number = e.Number
	}
	write(c, number.Status(), gin.H{"error_code": number, "message": err.Error()})
}

// text is a reply that is JSON already.
type text string

func write(c *gin.Context, status int, reply any) {
	c.Header("Content-Type", mediaType)
	c.Header("X-Content-Type-Options", "nosniff")
	api.SetStatus(c, status)
	if raw, ok := reply.(text); ok {
		c.Data(status, mediaType, []byte(raw))
	} else {
		c.PureJSON(status, reply)
	}
}
