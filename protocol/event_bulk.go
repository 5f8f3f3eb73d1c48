package protocol

import (
	"errors"
	"slices"
)

var errNotBulk = errors.New("the event is not a bulk event")

// NewBulk returns an empty bulk event: one whose data is a list of dumped events.
func NewBulk() Event {
	e, _ := NewEvent([]any{}) // an empty list has a JSON form
	e.envelope.bulk = true
	return e
}

// AppendBulk adds the dumps of items to a bulk event. Each call copies the list.
func (e *Event) AppendBulk(items ...Event) error {
	if !e.view().bulk || len(e.Data) < len("[]") {
		return errNotBulk
	}
	list := slices.Clone(e.Data[:len(e.Data)-1])
	for i := range items {
		if len(list) > 1 {
			list = append(list, ',')
		}
		list = items[i].Dump(list, nil, ID{})
	}
	e.Data = append(list, ']')
	return nil
}

// ExtractBulk returns the events inside a bulk event.
func (e *Event) ExtractBulk() ([]Event, error) {
	if !e.view().bulk {
		return nil, errNotBulk
	}
	events, _, err := Slurp(e.Dump(nil, nil, ID{}))
	return events, err
}
