package api

import (
	"bytes"
	"net/http"

	"headgate/protocol"
)

// registered is the reply to a PUT.
type registered struct {
	protocol.IngestorSpec
	Created   bool     `json:"created"`
	TakenOver []string `json:"taken_over"`
}

// visibleIngestors leaves out those for other tokens' streams. Only an admin sees options, into
// which a config file may have put secrets.
func (d *Door) visibleIngestors(caller *Caller) []protocol.IngestorInfo {
	list := only(d.engine.Ingestors(), func(in protocol.IngestorInfo) bool {
		return in.Match.Stream == "" || caller.Sees(in.Match.Stream)
	})
	if caller.May(CanAdmin, "") != nil {
		for i := range list {
			list[i].Options = nil
		}
	}
	return list
}

func (d *Door) listIngestors(c *call) error {
	if err := c.check(CanRead, ""); err != nil {
		return err
	}
	return c.reply(d.visibleIngestors(c.caller))
}

func (d *Door) getIngestor(c *call) error {
	if err := c.check(CanRead, ""); err != nil {
		return err
	}
	name := c.gin.Param("name")
	for _, in := range d.visibleIngestors(c.caller) {
		if in.Name == name {
			return c.reply(in)
		}
	}
	return refuse(protocol.CodeNotFound, "there is no ingestor %.64q", name)
}

func (d *Door) putIngestor(c *call) error {
	if err := c.check(CanAdmin, ""); err != nil {
		return err
	}
	body, refusal := d.ReadBody(c.gin, c.caller)
	if refusal != nil {
		return refusal
	}
	defer body.Release()
	if !bytes.HasPrefix(bytes.TrimSpace(body.Bytes), []byte("{")) {
		return refuse(protocol.CodeInvalidSpec, `the body must be a JSON object such as {"match":{"stream":"logs"},"format":"json"}`)
	}
	name := c.gin.Param("name")
	// It is read as an IngestorInfo so that what GET gave can be put back.
	in := protocol.IngestorInfo{IngestorSpec: protocol.IngestorSpec{Name: name}}
	if err := protocol.Options(body.Bytes).Decode(&in); err != nil {
		return err
	}
	if in.Name != name {
		return protocol.OptionError("name", "the body says %.64q, but the path says %.64q", in.Name, name)
	}
	created, takenOver, err := d.engine.PutIngestor(c.gin.Request.Context(), in.IngestorSpec)
	if err != nil {
		return err
	}
	status := http.StatusOK
	if created {
		status = http.StatusCreated
	}
	writeJSON(c.gin, status, registered{in.IngestorSpec, created, append([]string{}, takenOver...)})
	return nil
}

func (d *Door) deleteIngestor(c *call) error {
	if err := c.check(CanAdmin, ""); err != nil {
		return err
	}
	name := c.gin.Param("name")
	if err := d.engine.DeleteIngestor(c.gin.Request.Context(), name); err != nil {
		return err
	}
	return c.reply(map[string]string{"deleted": name})
}
