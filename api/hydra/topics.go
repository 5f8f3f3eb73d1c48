package hydra

import (
	"encoding/json"
	"net/http"

	"headgate/protocol"
)

var topicTypes = map[string]bool{"Event": false, "Telemetry": false, "Entity": true}

// topic is the description that /v2/topics takes and gives.
type topic struct {
	description
	Contact struct {
		Email        string `json:"email,omitempty"`
		SlackChannel string `json:"slackChannel,omitempty"`
	} `json:"contact"`
	TeamName       string   `json:"teamName"`
	DeprecatedDate string   `json:"deprecatedDate,omitempty"`
	ParentSubjects []string `json:"parentSubjects"`
	Tags           []string `json:"tags"`
}

// topicWithSchemas is how a topic travels. Its schemas are kept in the registry alone.
type topicWithSchemas struct {
	topic
	Schemas struct {
		Key   json.RawMessage `json:"key,omitempty"`
		Value json.RawMessage `json:"value"`
	} `json:"schemas"`
}

func (c *call) createTopic() error {
	var body struct {
		topicWithSchemas
		Partitions *int32 `json:"numPartitions"`
		Ignored    any    `json:"createdDate"`
	}
	if err := c.decode(&body); err != nil {
		return err
	}
	if err := requireFields(map[string]bool{
		"schemas.key": body.Schemas.Key != nil, "schemas.value": body.Schemas.Value != nil, "streamType": body.StreamType != "",
		"contact": body.Contact.Email+body.Contact.SlackChannel != "", "dataClassification": body.DataClassification != "",
		"teamName": body.TeamName != "",
	}); err != nil {
		return err
	}
	s := creation{description: &body.description, key: string(body.Schemas.Key), value: string(body.Schemas.Value), kind: topicNote, note: &body.topic}
	if _, err := recordName(s.key); err != nil {
		return badRequest("schemas.key: %v", err)
	}
	_, err := recordName(s.value)
	if err != nil {
		return badRequest("schemas.value: %v", err)
	}
	if s.layout, err = layoutOf(body.StreamType, topicTypes); err != nil {
		return err
	}
	if n := body.Partitions; n != nil && (*n < 1 || *n > maxPartitions) {
		return badRequest("Field `numPartitions` must be from 1 to %d, not %d", maxPartitions, *n)
	} else if n != nil {
		s.layout.Partitions = *n
	}
	body.Subject = c.gin.Param("name")
	body.ParentSubjects, body.Tags = append([]string{}, body.ParentSubjects...), append([]string{}, body.Tags...)
	if _, err := c.create(s); err != nil {
		return err
	}
	write(c.gin, http.StatusOK, textType, []byte("OK"))
	return nil
}

func (c *call) topics() ([]topicWithSchemas, error) {
	topics, latest, err := described[topicWithSchemas](c, topicNote)
	for i := range topics {
		t := &topics[i]
		t.Schemas.Value = json.RawMessage(latest[t.Subject+"-value"].Schema)
		if key := latest[t.Subject+"-key"]; key != nil {
			t.Schemas.Key = json.RawMessage(key.Schema)
		}
	}
	return topics, err
}

func (c *call) listTopics() error {
	topics, err := c.topics()
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, topics)
}

func (c *call) getTopic() error {
	topics, err := c.topics()
	if err != nil {
		return err
	}
	if len(topics) == 0 {
		return protocol.Problemf(protocol.CodeNotFound, "Subject %.249s could not be found: PUT /v2/topics/{topic} creates one", c.gin.Param("name"))
	}
	return c.reply(http.StatusOK, topics[0])
}
