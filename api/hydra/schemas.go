package hydra

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/gin-gonic/gin"

	"headgate/api"
	"headgate/schemas"
	"headgate/schemas/avro"
)

// schemaVersion is one version of a subject.
type schemaVersion struct {
	ID      int    `json:"id"`
	Version int    `json:"version"`
	Schema  string `json:"schema"`
}

// show writes a schema's references out, since Hydra's clients know of none.
func (c *call) show(e schemas.Entry, err error) (*schemaVersion, error) {
	if err == nil && len(e.References) > 0 {
		e.Text, err = c.Registry.Text(c.gin.Request.Context(), e.ID)
	}
	if err != nil {
		return nil, err
	}
	return &schemaVersion{e.ID, e.Version, e.Text}, nil
}

func (c *call) version(subject string, number int) (*schemaVersion, error) {
	return c.show(c.Registry.Directory().Version(c.gin.Request.Context(), subject, number, false))
}

// subject returns the value subject that the path names, if the caller may read it.
func (c *call) subject() (string, error) {
	subject := valueSubject(c.gin.Param("name"))
	return subject, c.may(api.CanRead, cmp.Or(schemas.StreamOf(subject), subject))
}

func (c *call) listSubjects() error {
	if err := c.may(api.CanRead, ""); err != nil {
		return err
	}
	subjects, err := c.Registry.Subjects(c.gin.Request.Context())
	if err != nil {
		return err
	}
	names := []string{}
	for _, subject := range subjects {
		if c.caller.Sees(schemas.StreamOf(subject)) {
			names = append(names, strings.TrimSuffix(subject, "-value"))
		}
	}
	return c.reply(http.StatusOK, names)
}

func (c *call) getSchema() error {
	subject, err := c.subject()
	if err != nil {
		return err
	}
	number := schemas.Latest
	if given, ok := c.gin.Params.Get("version"); ok {
		var refusal *api.Refusal
		if number, refusal = parseVersion(given); refusal != nil {
			return refusal
		}
	}
	v, err := c.version(subject, number)
	if err != nil {
		return err
	}
	if _, bare := c.gin.GetQuery("schema"); bare {
		write(c.gin, http.StatusOK, jsonType, []byte(v.Schema))
		return nil
	}
	return c.reply(http.StatusOK, v)
}

func (c *call) listVersions() error {
	subject, err := c.subject()
	if err != nil {
		return err
	}
	numbers, err := c.Registry.Directory().Versions(c.gin.Request.Context(), subject, false)
	if err != nil {
		return err
	}
	versions := make([]*schemaVersion, len(numbers))
	for i, number := range numbers {
		if versions[i], err = c.version(subject, number); err != nil {
			return err
		}
	}
	return c.reply(http.StatusOK, versions)
}

func (c *call) getSchemaPair() error {
	subject, err := c.subject()
	if err != nil {
		return err
	}
	var pair struct {
		Key   *schemaVersion `json:"keySchemaResponse,omitempty"`
		Value *schemaVersion `json:"valueSchemaResponse"`
	}
	if pair.Value, err = c.version(subject, schemas.Latest); err != nil {
		return err
	}
	if pair.Key, err = c.version(schemas.StreamOf(subject)+"-key", schemas.Latest); err != nil && !schemas.IsNotFound(err) {
		return err
	}
	return c.reply(http.StatusOK, pair)
}

// latest visits the latest version of each subject that the caller sees, in order.
func (c *call) latest(visit func(subject string, v *schemaVersion)) error {
	if err := c.may(api.CanRead, ""); err != nil {
		return err
	}
	entries, err := c.Registry.Directory().Entries(c.gin.Request.Context(), false, true)
	for _, e := range entries {
		if c.caller.Sees(schemas.StreamOf(e.Subject)) {
			v, err := c.show(e, nil)
			if err != nil {
				return err
			}
			visit(e.Subject, v)
		}
	}
	return err
}

func (c *call) listValueSchemas() error {
	list := []gin.H{}
	err := c.latest(func(subject string, v *schemaVersion) {
		if topic, ok := strings.CutSuffix(subject, "-value"); ok {
			list = append(list, gin.H{"topic": topic, "valueSchemaResponse": v})
		}
	})
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, gin.H{"schemasResponse": list})
}

// readAsAdmin returns a copy of the body of a call that changes some stream.
func (c *call) readAsAdmin() (string, error) {
	if !c.caller.Can(api.CanAdmin) {
		return "", c.may(api.CanAdmin, "")
	}
	body, refusal := c.door.ReadBody(c.gin, c.caller)
	if refusal != nil {
		return "", refusal
	}
	defer body.Release()
	return string(body.Bytes), nil
}

func (c *call) registerSchema() error {
	text, err := c.readAsAdmin()
	if err != nil {
		return err
	}
	name, err := recordName(text)
	if err != nil {
		return err
	}
	if err := c.may(api.CanAdmin, name); err != nil {
		return err
	}
	ref, err := c.Registry.Register(c.gin.Request.Context(), name+"-value", text)
	if err != nil {
		refusal := refusalOf(err)
		refusal.Message = "Registry error: " + refusal.Message
		return refusal
	}
	location := url.URL{Scheme: "http", Host: c.gin.Request.Host, Path: "/schemas/" + name}
	if c.gin.Request.TLS != nil {
		location.Scheme = "https"
	}
	c.gin.Header("Location", location.String())
	return c.reply(http.StatusCreated, schemaVersion{ref.ID, ref.Version, text})
}

// recordName returns the full name of a record's schema, provided that its hydra.key is sound.
func recordName(text string) (string, error) {
	schema, err := avro.Parse(text)
	if err != nil {
		return "", badRequest("Unable to parse avro schema: %v", err)
	}
	root := schema.Root()
	if root.Kind != avro.Record {
		return "", badRequest("the schema must be a record, not %s", root)
	}
	for _, path := range schema.KeyPaths() {
		if err := schema.CheckKeyPath(path); err != nil {
			return "", badRequest("the hydra.key %.100q does not suit the schema: %v", path, err)
		}
		if field := root.Field(path); field != nil && field.Type.NonNull() != field.Type {
			return "", badRequest("the hydra.key %.100q must not be nullable", path)
		}
	}
	return root.Name, nil
}
