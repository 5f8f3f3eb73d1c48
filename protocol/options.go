package protocol

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"headgate/internal/nearmiss"
)

// Options is the JSON form of the settings that one kind of part defines for itself.
type Options json.RawMessage

// Decode fills a value by its json tags, keeping what the options do not set. It returns one
// [OptionError] for each unknown or mistyped field, joined, and quotes no plain string in them.
//
// Since a config file's variables are always text, a string may spell a number or a boolean, and
// either of those fills a string. A struct's field of type Options tagged "-" collects the fields
// that the struct does not know.
func (o Options) Decode(into any) error {
	text := bytes.TrimSpace(o)
	if len(text) == 0 {
		return nil
	}
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return OptionError("", "not valid JSON: %v", err)
	}
	return decodeOption(text, reflect.ValueOf(into).Elem())
}

// MarshalJSON returns the options as they are.
func (o Options) MarshalJSON() ([]byte, error) { return json.RawMessage(o).MarshalJSON() }

// UnmarshalJSON keeps a copy of text.
func (o *Options) UnmarshalJSON(text []byte) error { return (*json.RawMessage)(o).UnmarshalJSON(text) }

// OptionError returns an error about the option at a dotted path, which lets the config file
// name its line. Join several with errors.Join.
func OptionError(path, format string, args ...any) error {
	p := Problemf(CodeInvalidSpec, format, args...)
	p.Path = path
	return p
}

// OptionsAt moves each of err's [Causes] below path, as an [OptionError]. It returns nil for nil.
func OptionsAt(path string, err error) error {
	causes := Causes(err)
	for i, cause := range causes {
		p := AsProblem(cause, CodeInvalidSpec)
		if path != "" && p.Path != "" && p.Path[0] != '[' {
			p.Path = "." + p.Path
		}
		p.Path = path + p.Path
		causes[i] = &p
	}
	return errors.Join(causes...)
}

// Causes returns the errors that were joined into err, at any depth. A join that was wrapped is one.
func Causes(err error) []error {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || !isJoin(err, joined.Unwrap()) {
		return []error{err}
	}
	var causes []error
	for _, part := range joined.Unwrap() {
		causes = append(causes, Causes(part)...)
	}
	return causes
}

// isJoin tells errors.Join from an error that wraps several and has words of its own.
func isJoin(err error, parts []error) bool {
	return len(parts) > 0 && reflect.TypeOf(err) == reflect.TypeOf(errors.Join(parts...))
}

// decodeOption fills v from text, which is valid JSON.
func decodeOption(text []byte, v reflect.Value) error {
	null := text[0] == 'n'
	if v.Kind() == reflect.Pointer {
		if null {
			v.SetZero()
			return nil
		}
		return decodeOption(text, settle(v))
	}
	if custom, ok := v.Addr().Interface().(json.Unmarshaler); ok {
		err := custom.UnmarshalJSON(text)
		if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
			return OptionError("", "%s like this does not fit here", jsonKind(text))
		}
		return OptionsAt("", err)
	}
	if null {
		return nil
	}
	if custom, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		if word, ok := scalarText(text); ok {
			return OptionsAt("", custom.UnmarshalText([]byte(word)))
		}
		return mistypedOption("text", text)
	}
	switch v.Kind() {
	case reflect.Struct:
		return decodeStruct(text, v)
	case reflect.Map:
		return decodeMap(text, v)
	case reflect.Slice:
		return decodeList(text, v)
	case reflect.Interface, reflect.Array:
		return OptionsAt("", json.Unmarshal(text, v.Addr().Interface()))
	default:
		return decodeScalar(text, v)
	}
}

// settle returns what a pointer points to, making it if need be.
func settle(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return reflect.Indirect(v)
}

func decodeScalar(text []byte, v reflect.Value) error {
	word, ok := scalarText(text)
	want := "text"
	switch {
	case v.CanInt():
		n, err := strconv.ParseInt(word, 10, v.Type().Bits())
		if want, ok = "a whole number", err == nil; ok {
			v.SetInt(n)
		} else if errors.Is(err, strconv.ErrRange) {
			return OptionError("", "the number is out of range")
		}
	case v.CanUint():
		n, err := strconv.ParseUint(word, 10, v.Type().Bits())
		if want, ok = fmt.Sprintf("a whole number from 0 to %d", ^uint64(0)>>(64-v.Type().Bits())), err == nil; ok {
			v.SetUint(n)
		}
	case v.CanFloat():
		want, ok = "a number", json.Unmarshal([]byte(word), v.Addr().Interface()) == nil
	case v.Kind() == reflect.Bool:
		if want, ok = "true or false", strings.EqualFold(word, "true") || strings.EqualFold(word, "false"); ok {
			v.SetBool(strings.EqualFold(word, "true"))
		}
	case ok:
		v.SetString(word)
	}
	if !ok {
		return mistypedOption(want, text)
	}
	return nil
}

func decodeList(text []byte, v reflect.Value) error {
	var items []json.RawMessage
	if json.Unmarshal(text, &items) != nil {
		return mistypedOption("a list such as [a, b]", text)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	var errs []error
	for i := 0; i < len(items) && len(errs) < MaxProblems; i++ {
		if err := decodeOption(items[i], v.Index(i)); err != nil {
			errs = append(errs, OptionsAt(fmt.Sprintf("[%d]", i), err))
		}
	}
	return errors.Join(errs...)
}

func decodeMap(text []byte, v reflect.Value) error {
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	return decodeMembers(text, func(name string, value []byte) error {
		key, item := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		quoted, _ := json.Marshal(name) // a string always has a JSON form
		err := errors.Join(decodeOption(quoted, key), decodeOption(value, item))
		v.SetMapIndex(key, item)
		return err
	})
}

func decodeStruct(text []byte, v reflect.Value) error {
	var names []string
	var places [][]int
	var rest reflect.Value
	for _, field := range reflect.VisibleFields(v.Type()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "-" && field.Type == reflect.TypeFor[Options]():
			rest = fieldAt(v, field.Index)
		case name == "-" || !field.IsExported() || field.Anonymous && name == "":
		case name == "":
			names, places = append(names, strings.ToLower(field.Name)), append(places, field.Index)
		default:
			names, places = append(names, name), append(places, field.Index)
		}
	}
	others := map[string]json.RawMessage{}
	err := decodeMembers(text, func(name string, value []byte) error {
		if i := slices.Index(names, name); i >= 0 {
			return decodeOption(value, fieldAt(v, places[i]))
		}
		if !rest.IsValid() {
			return OptionError("", "unknown field; %s", nearmiss.Hint(name, names))
		}
		others[name] = value
		return nil
	})
	if len(others) > 0 {
		options, _ := json.Marshal(others) // each value is valid JSON
		rest.SetBytes(options)
	}
	return err
}

func fieldAt(v reflect.Value, index []int) reflect.Value {
	for _, i := range index {
		v = settle(v).Field(i)
	}
	return v
}

// decodeMembers visits an object's members in order, and puts each error below its member's name.
func decodeMembers(text []byte, visit func(name string, value []byte) error) error {
	d := json.NewDecoder(bytes.NewReader(text))
	if open, _ := d.Token(); open != json.Delim('{') {
		return mistypedOption("a mapping such as {name: value}", text)
	}
	var errs []error
	seen := map[string]bool{}
	for d.More() && len(errs) < MaxProblems {
		token, _ := d.Token() // the text is valid, so this is a name
		name, _ := token.(string)
		var value json.RawMessage
		err := d.Decode(&value)
		if seen[name] {
			err = errors.New("is set twice")
		} else if err == nil {
			err = visit(name, value)
		}
		if seen[name] = true; err != nil {
			errs = append(errs, OptionsAt(name, err))
		}
	}
	return errors.Join(errs...)
}

// scalarText returns a string's content, or the spelling of a number or boolean.
func scalarText(text []byte) (word string, ok bool) {
	switch text[0] {
	case '{', '[':
		return "", false
	case '"':
		err := json.Unmarshal(text, &word)
		return word, err == nil
	}
	return string(text), true
}

func mistypedOption(want string, text []byte) error {
	return OptionError("", "expected %s, got %s", want, jsonKind(text))
}

func jsonKind(text []byte) string {
	switch text[0] {
	case '{':
		return "a mapping"
	case '[':
		return "a list"
	case '"':
		return "text"
	case 't', 'f', 'n':
		return string(text)
	}
	if bytes.ContainsAny(text, ".eE") {
		return "a decimal number"
	}
	return "a number"
}
