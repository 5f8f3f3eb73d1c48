package protocol

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"unicode/utf8"

	"headgate/internal/jsonedit"
	"headgate/internal/jsonscan"
)

// dumpedRoots are the fields that every dump has besides data, tmp and metadata, in its order.
var dumpedRoots = []string{
	"uuid", "uuid_previous", "cloned", "bulk", "timestamp", "ttl", "tags", "errors",
	"key", "op", "version", "headers",
}

// The values of a dump's data_encoding, which it has when Data cannot be written as it stands.
const (
	dataText   = "text"
	dataBase64 = "base64"
	dataNone   = "none"
)

// dumpedMetadata is a dump's metadata field.
type dumpedMetadata struct {
	Stream        string     `json:"stream,omitempty"`
	Request       ID         `json:"request,omitzero"`
	Record        int32      `json:"record"`
	Ingestor      string     `json:"ingestor,omitempty"`
	Principal     string     `json:"principal,omitempty"`
	Meta          headerList `json:"meta,omitempty"`
	KeyPaths      []string   `json:"key_paths,omitempty"`
	TimestampPath string     `json:"timestamp_path,omitempty"`
	Schema        string     `json:"schema,omitempty"`
	SchemaID      int        `json:"schema_id,omitempty"`
	Format        *Format    `json:"format,omitempty"`
	Validation    Validation `json:"validation,omitempty"`
	Encoding      Encoding   `json:"encoding,omitempty"`
	Envelope      Envelope   `json:"envelope,omitempty"`
	Time          *int64     `json:"time,omitempty"`
	Partition     *int32     `json:"partition,omitempty"`
}

// dumpedFailure is an item of the list that a dump's errors field has for each source.
type dumpedFailure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Path    string `json:"path,omitempty"`
}

// Dump appends the event to dst as one line of JSON with no line end, which [Slurp] reads back.
// It is the form of a dead letter. The metadata may be nil and the request zero.
func (e *Event) Dump(dst []byte, m *Metadata, request ID) []byte {
	if m == nil {
		m = &Metadata{}
	}
	whole := *e
	whole.edit().created = e.createdIn(request)
	if e.Key == nil && !e.leaves(m) {
		whole.Key = m.Key
	}
	dst = append(dst, '{')
	for _, name := range dumpedRoots {
		dst = append(whole.appendRoot(appendName(dst, name), name), ',')
	}
	dst = append(e.appendMetadata(appendName(dst, "metadata"), m, request), ',')
	roots := e.view().roots
	if _, ok := jsonedit.Get(roots, jsonedit.Path{"tmp"}); !ok {
		dst = append(dst, `"tmp":{},`...)
	}
	if len(roots) > len("{}") {
		dst = append(appendLine(dst, roots[1:len(roots)-1]), ',')
	}
	return append(e.appendData(dst, m.Format), '}')
}

// leaves reports whether the event is bound for a stream other than its request's.
func (e *Event) leaves(m *Metadata) bool { return e.Stream != "" && e.Stream != m.Stream }

func (e *Event) appendData(dst []byte, format *Format) []byte {
	opaque := format != nil && *format == Binary
	isJSON := !opaque && jsonscan.Check(e.Data) == nil
	dst = appendName(dst, "data")
	switch {
	case e.Data == nil:
		return append(dst, `null,"data_encoding":"`+dataNone+`"`...)
	case isJSON || e.view().bulk:
		return appendLine(dst, bytes.TrimSpace(e.Data))
	case utf8.Valid(e.Data):
		return append(jsonscan.AppendString(dst, string(e.Data)), `,"data_encoding":"`+dataText+`"`...)
	}
	dst = base64.StdEncoding.AppendEncode(append(dst, '"'), e.Data)
	return append(dst, `","data_encoding":"`+dataBase64+`"`...)
}

// appendLine appends JSON text without its line ends, which can only lie between its tokens.
func appendLine(dst, text []byte) []byte {
	if bytes.IndexByte(text, '\n') < 0 && bytes.IndexByte(text, '\r') < 0 { // many times faster than IndexAny
		return append(dst, text...)
	}
	for {
		i := bytes.IndexAny(text, "\r\n")
		if i < 0 {
			return append(dst, text...)
		}
		dst, text = append(dst, text[:i]...), bytes.TrimLeft(text[i:], " \t\r\n")
	}
}

// appendRoot appends the value of one of dumpedRoots.
func (e *Event) appendRoot(dst []byte, name string) []byte {
	env := e.view()
	switch name {
	case "uuid":
		return appendID(dst, e.ID)
	case "uuid_previous":
		return appendList(dst, env.previous, appendID)
	case "cloned":
		return strconv.AppendBool(dst, env.cloned)
	case "bulk":
		return strconv.AppendBool(dst, env.bulk)
	case "timestamp":
		return strconv.AppendFloat(dst, float64(e.Created().UnixMicro())/1e6, 'f', 6, 64)
	case "ttl":
		return strconv.AppendInt(dst, int64(e.TTL()), 10)
	case "tags":
		return appendList(dst, env.tags, jsonscan.AppendString)
	case "errors":
		return appendFailures(dst, env.failures)
	case "key":
		if e.Key == nil {
			return append(dst, "null"...)
		}
		return appendOctets(dst, string(e.Key))
	case "op":
		return jsonscan.AppendString(dst, e.Op.String())
	case "version":
		return jsonscan.AppendString(dst, e.Version)
	default:
		return headerList(e.Headers).append(dst)
	}
}

func (e *Event) appendMetadata(dst []byte, m *Metadata, request ID) []byte {
	d := dumpedMetadata{
		Stream: e.Stream, Request: request, Record: e.Index, Principal: m.Principal, Meta: m.Meta,
		Validation: m.Validation, Encoding: m.Encoding, Envelope: e.wrapped,
	}
	if !e.leaves(m) {
		d.Stream, d.Ingestor, d.KeyPaths, d.TimestampPath = m.Stream, m.Ingestor, m.KeyPaths, m.TimestampPath
		d.Schema, d.SchemaID, d.Format = m.Schema, m.SchemaID, m.Format
	}
	if e.HasTime {
		d.Time = new(e.Time)
	}
	if e.HasPartition {
		d.Partition = new(e.Partition)
	}
	text, _ := jsonedit.Encode(&d) // every field has a JSON form
	return append(dst, text...)
}

// appendFailures appends an object that has a list of [dumpedFailure] for each source.
func appendFailures(dst []byte, failures []Failure) []byte {
	var sources []string
	bySource := map[string][]*Failure{}
	for i := range failures {
		f := &failures[i]
		if bySource[f.Source] == nil {
			sources = append(sources, f.Source)
		}
		bySource[f.Source] = append(bySource[f.Source], f)
	}
	return appendJoined(dst, "{}", sources, func(dst []byte, source string) []byte {
		return appendList(appendName(dst, source), bySource[source], appendFailure)
	})
}

func appendFailure(dst []byte, f *Failure) []byte {
	dst = jsonscan.AppendString(append(dst, `{"code":`...), f.Code)
	dst = jsonscan.AppendString(append(dst, `,"message":`...), f.Message)
	if f.Path != "" {
		dst = jsonscan.AppendString(append(dst, `,"path":`...), f.Path)
	}
	return append(dst, '}')
}

// headerList is, in JSON, an object that keeps its order and may repeat a name.
type headerList []Header

func (l headerList) append(dst []byte) []byte {
	return appendJoined(dst, "{}", l, func(dst []byte, h Header) []byte {
		return appendOctets(appendName(dst, h.Name), h.Value)
	})
}

// MarshalJSON writes the headers as an object.
func (l headerList) MarshalJSON() ([]byte, error) { return l.append(nil), nil }

// UnmarshalJSON reads an object of headers.
func (l *headerList) UnmarshalJSON(text []byte) error {
	*l = nil
	return eachMember(text, func(name string, value []byte) error {
		content, err := readOctets(value)
		*l = append(*l, Header{name, string(content)})
		return err
	})
}

// appendOctets appends text as a string, and other bytes as {"base64": "..."}.
func appendOctets(dst []byte, s string) []byte {
	if utf8.ValidString(s) {
		return jsonscan.AppendString(dst, s)
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `{"base64":"`...), []byte(s)), `"}`...)
}

// readOctets reads what appendOctets writes, a number or boolean as its text, and null as nil.
func readOctets(value []byte) (content []byte, err error) {
	kind := jsonedit.KindOf(value)
	if encoded, ok := jsonedit.Get(value, jsonedit.Path{"base64"}); ok {
		err = json.Unmarshal(encoded, &content)
		return content, err
	}
	switch kind {
	case jsonedit.Null:
		return nil, nil
	case jsonedit.Object, jsonedit.Array:
		return nil, expected(jsonedit.String, value)
	default:
		return slices.Clip(jsonedit.Text(value)), nil
	}
}

func appendName(dst []byte, name string) []byte { return append(jsonscan.AppendString(dst, name), ':') }

func appendID(dst []byte, id ID) []byte { return append(id.Append(append(dst, '"')), '"') }

func appendList[T any](dst []byte, items []T, each func([]byte, T) []byte) []byte {
	return appendJoined(dst, "[]", items, each)
}

func appendJoined[T any](dst []byte, brackets string, items []T, each func([]byte, T) []byte) []byte {
	dst = append(dst, brackets[0])
	for i, item := range items {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = each(dst, item)
	}
	return append(dst, brackets[1])
}
