package gateways

import (
	"encoding/json"
	"fmt"

	"headgate/actors/internal/substate"
	"headgate/protocol"
)

// checkpoint is what a gateway commits with each batch.
type checkpoint struct {
	Kind        string `json:"kind"`
	Position    []byte `json:"position,omitempty"`
	Version     string `json:"version,omitempty"`
	Events      int64  `json:"events"`
	DeadLetters int64  `json:"dead_letters"`
	// Settled is what DeadLetters was when the gateway last finished.
	Settled int64 `json:"settled"`
	// CountedTo is the Unix millisecond before which DeadLetters includes the unreported ones.
	CountedTo int64 `json:"counted_to,omitempty"`
}

// store lays out one gateway's durable state. A gateway's name holds no slash.
//
//	gateway/NAME/checkpoint   the checkpoint, as JSON
//	gateway/NAME/fence        written only to wait for earlier commits
//	gateway/NAME/steps/...    the keys of its steps
type store struct {
	state      protocol.State
	key, fence []byte
	steps      substate.State
}

func newStore(state protocol.State, name string) *store {
	root := "gateway/" + name + "/"
	return &store{state, []byte(root + "checkpoint"), []byte(root + "fence"), substate.State{Whole: state, Prefix: root + "steps/"}}
}

func (s *store) load() (checkpoint, error) {
	var c checkpoint
	text, err := s.state.Get(s.key)
	if err == nil && text != nil {
		err = json.Unmarshal(text, &c)
	}
	if err != nil {
		return c, fmt.Errorf("read the gateway's position: %w", err)
	}
	return c, nil
}

// writes returns the part of a commit that saves c and the steps' changes.
func (s *store) writes(c *checkpoint, changes []protocol.StateWrite) []protocol.StateWrite {
	writes := make([]protocol.StateWrite, 0, len(changes)+1)
	return append(s.steps.AppendWrites(writes, changes), s.save(c))
}

func (s *store) save(c *checkpoint) protocol.StateWrite {
	text, _ := json.Marshal(c) // strings, bytes and integers always have a JSON form
	return protocol.StateWrite{Key: s.key, Value: text}
}
