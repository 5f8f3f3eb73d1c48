package steps

import (
	"errors"

	"headgate/actors/steps/internal/option"
	"headgate/internal/jinja"
	"headgate/internal/jsonscan"
	"headgate/protocol"
)

func newRender(_ protocol.Env, options protocol.Options) (protocol.Step, error) {
	var o struct {
		Path     string `json:"path"`
		Template string `json:"template"`
	}
	if err := options.Decode(&o); err != nil {
		return nil, err
	}
	path, pathErr := option.Path("path", o.Path, protocol.Path.CheckSet)
	template, err := parseTemplate(o.Template)
	if err != nil {
		return nil, errors.Join(pathErr, protocol.OptionError("template", "%v", err))
	}
	return putting(path, func(b *batch, e *protocol.Event) ([]byte, error) {
		work := b.allowance()
		b.work -= work
		roots := map[string][]byte{}
		text, err := template.Render(func(name string) []byte {
			if roots[name] == nil {
				roots[name], _ = e.Lookup(protocol.Path{name}, b.metadata)
			}
			return roots[name]
		}, &work)
		if b.work += max(work, 0); errors.Is(err, jinja.ErrTooMuchWork) {
			err = errTooMuchWork
		}
		return jsonscan.AppendString(make([]byte, 0, len(text)+2), text), err
	}), pathErr
}

func parseTemplate(source string) (*jinja.Template, error) {
	if source == "" {
		return nil, errors.New("give a template, such as {{ data.name }}")
	}
	template, err := jinja.Parse(source)
	if err != nil {
		return nil, err
	}
	for _, name := range template.Roots() {
		if err := option.CheckRoot(protocol.Path{name}); err != nil {
			return nil, err
		}
	}
	return template, nil
}
