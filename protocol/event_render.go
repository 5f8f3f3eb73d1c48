package protocol

import "headgate/internal/jinja"

// renderWork bounds what [Event.Render] reads and makes, roughly in bytes.
const renderWork = 32 << 20

// Render returns the text of a Jinja2 template whose variables are the event's fields, such as
// "{{ data.id }} came as {{ uuid }}". A template can read nothing else, and its work is bounded.
func (e *Event) Render(template string) (string, error) {
	t, err := jinja.Parse(template)
	if err != nil {
		return "", err
	}
	text, err := t.Render(func(name string) []byte {
		value, _ := e.Lookup(Path{name}, nil)
		return value
	}, new(renderWork))
	return string(text), err
}
