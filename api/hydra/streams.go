package hydra

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/gin-gonic/gin"

	"headgate/protocol"
)

var streamTypes = map[string]bool{"Notification": false, "Telemetry": false, "CurrentState": true, "History": true}

// stream is the description that /streams takes and gives.
type stream struct {
	description
	Derived       *bool  `json:"derived"`
	Contact       string `json:"contact"`
	Documentation string `json:"additionalDocumentation,omitempty"`
}

// shownStream is a stream with what is worked out from it.
type shownStream struct {
	stream
	ID       protocol.ID `json:"id"`
	SchemaID int         `json:"schemaId"`
	Links    gin.H       `json:"_links"`
}

func (s stream) show(schemaID int) shownStream {
	return shownStream{s, protocol.DeriveID(streamNote, s.Subject), schemaID, gin.H{
		"self": gin.H{"href": "/streams/" + s.Subject}, "hydra-schema": gin.H{"href": "/schemas/" + s.Subject},
	}}
}

func (c *call) createStream() error {
	var body struct {
		stream
		Schema  json.RawMessage `json:"schema"`
		Ignored any             `json:"createdDate"`
	}
	if err := c.decode(&body); err != nil {
		return err
	}
	if err := requireFields(map[string]bool{
		"schema": body.Schema != nil, "streamType": body.StreamType != "", "derived": body.Derived != nil,
		"contact": body.Contact != "", "dataClassification": body.DataClassification != "",
	}); err != nil {
		return err
	}
	name, err := recordName(string(body.Schema))
	if err != nil {
		return err
	}
	layout, err := layoutOf(body.StreamType, streamTypes)
	if err != nil {
		return err
	}
	body.Subject = cmp.Or(body.Subject, name)
	id, err := c.create(creation{description: &body.description, value: string(body.Schema), layout: layout, kind: streamNote, note: &body.stream})
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, body.show(id))
}

func (c *call) listStreams() error {
	streams, latest, err := described[stream](c, streamNote)
	if err != nil {
		return err
	}
	list := make([]shownStream, len(streams))
	for i, s := range streams {
		list[i] = s.show(latest[s.Subject+"-value"].ID)
	}
	return c.reply(http.StatusOK, list)
}
