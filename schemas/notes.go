package schemas

import "context"

// noteSetting files a kind of note among the settings, under a name that no real one has.
func noteSetting(kind string) Setting { return Setting("note:" + kind) }

// SetNote keeps a text about a stream for all nodes, in place of any earlier one of its kind.
// The catalog does not read it. An empty text removes it.
func (c *Catalog) SetNote(ctx context.Context, kind, stream, text string) error {
	return c.change(ctx, func(s *state) (*command, error) {
		if s.settings[settingKey{noteSetting(kind), stream}] == text {
			return nil, nil
		}
		return &command{Op: opSet, Setting: noteSetting(kind), Subject: stream, Value: text}, nil
	})
}

// Notes returns the notes of a kind, by stream.
func (c *Catalog) Notes(kind string) map[string]string {
	notes, setting := map[string]string{}, noteSetting(kind)
	for key, text := range c.agreed.Load().settings {
		if key.setting == setting {
			notes[key.subject] = text
		}
	}
	return notes
}
