package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"headgate/api/client"
	"headgate/schemas/avro"
)

const valueSuffix = "-value"

// version is one version of a subject, as the registry's API has it.
type version struct {
	Subject    string      `json:"subject,omitempty"`
	Version    int         `json:"version,omitempty"`
	ID         int         `json:"id,omitempty"`
	Schema     string      `json:"schema,omitempty"`
	References []reference `json:"references,omitempty"`
}

type reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

func subjectPath(subject string) string { return "/subjects/" + url.PathEscape(subject) }

// fetchVersion finds "subject" (its latest version) or "subject@version".
func fetchVersion(ctx context.Context, c *client.Client, name string) (v version, err error) {
	subject, number := name, ""
	if at := strings.LastIndexByte(name, '@'); at >= 0 {
		subject, number = name[:at], name[at+1:]
	}
	err = c.Do(ctx, http.MethodGet, "/registry"+subjectPath(subject)+"/versions/"+url.PathEscape(cmp.Or(number, "latest")), nil, &v)
	return v, err
}

// register adds a schema to a subject unless it is there, and returns its version.
func register(ctx context.Context, c *client.Client, subject string, schema version) (v version, err error) {
	if err = c.Do(ctx, http.MethodPost, "/registry"+subjectPath(subject)+"/versions", schema, nil); err == nil {
		err = c.Do(ctx, http.MethodPost, "/registry"+subjectPath(subject), schema, &v)
	}
	return v, err
}

// streamSchema returns the schema that a stream's records are checked against, or nil if it has none.
func streamSchema(ctx context.Context, c *client.Client, stream, name string) (*avro.Schema, error) {
	if name == "" {
		name = stream + valueSuffix
		streams, _ := c.Streams(ctx) // a token that may not list them gets the default
		for _, s := range streams {
			if s.Name == stream && s.Schema != nil {
				name = s.Schema.Subject + "@" + strconv.Itoa(s.Schema.Version)
			}
		}
	}
	schema, err := fetchSchema(ctx, c, name, map[string]*avro.Schema{})
	if hasStatus(err, http.StatusNotFound) {
		return nil, nil // the server will say so, if the stream needs one
	}
	return schema, err
}

func fetchSchema(ctx context.Context, c *client.Client, name string, seen map[string]*avro.Schema) (*avro.Schema, error) {
	if schema, ok := seen[name]; ok && schema == nil {
		return nil, fmt.Errorf("the schema %s refers to itself", name)
	} else if ok {
		return schema, nil
	}
	seen[name] = nil
	v, err := fetchVersion(ctx, c, name)
	if err != nil {
		return nil, err
	}
	references := make([]*avro.Schema, len(v.References))
	for i, r := range v.References {
		if references[i], err = fetchSchema(ctx, c, r.Subject+"@"+strconv.Itoa(r.Version), seen); err != nil {
			return nil, err
		}
	}
	seen[name], err = avro.ParseLenient(v.Schema, references...)
	return seen[name], err
}
