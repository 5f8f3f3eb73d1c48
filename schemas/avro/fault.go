package avro

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"strconv"
	"unicode/utf8"

	"headgate/internal/jsonscan"
	"headgate/protocol"
)

// The codes of problems with a record.
const (
	CodeInvalidJSON   = "invalid_json"
	CodeWrongType     = "wrong_type"
	CodeMissingField  = "missing_field"
	CodeUnknownField  = "unknown_field"
	CodeDuplicateKey  = "duplicate_key"
	CodeUnknownSymbol = "unknown_symbol"
	CodeOutOfRange    = "out_of_range"    // too large or small for its type
	CodeInexact       = "inexact"         // it would have to be rounded or cut
	CodeInvalidValue  = "invalid_value"   // text that is not the base64, UUID or time that its type needs
	CodeAmbiguous     = "ambiguous_union" // it fits two records
	CodeTooLarge      = "record_too_large"
)

// A few bytes of input can have a hundred faults. So once an encoder has told of maxHinted it
// suggests no more names, and after maxTold it gives only each value's first.
const (
	maxHinted = 2 * protocol.MaxProblems
	maxTold   = 100 * protocol.MaxProblems
)

func (e *Encoder) hint(name []byte, known iter.Seq[string]) string {
	if e.told >= maxHinted {
		return ""
	}
	return suggest(string(name), known)
}

// tagStep stands in the trail for the object around a tagged value, which paths leave out.
const tagStep = math.MaxInt

// report returns the problems of an attempt that failed. There is always one, since none would
// be taken for success.
func (e *Encoder) report() []protocol.Problem {
	if err := jsonscan.Check(e.src); err != nil {
		return []protocol.Problem{{Code: CodeInvalidJSON, Message: err.Error()}}
	}
	if e.limit != "" || e.problems == nil {
		return append(e.problems, protocol.Problem{Code: CodeTooLarge, Message: cmp.Or(e.limit, "the record is past a limit")})
	}
	return e.problems
}

// note counts a fault at the end of the trail, or in its field called name, and reports whether
// to go on. The message is built only if someone will read it.
func (e *Encoder) note(name, code string, message func() string) bool {
	if e.trying {
		return false
	}
	e.faults++
	if !e.explain {
		return e.relaxed // the rest is read for the fields that it would drop
	}
	var room [128]byte
	path := e.appendPath(room[:0], true)
	if name != "" && len(path) > 0 {
		path = append(path, '.')
	}
	e.problems = append(e.problems, protocol.Problem{Path: string(append(path, name...)), Code: code, Message: message()})
	e.told++
	return e.faults < protocol.MaxProblems && e.told < maxTold
}

// skipIf passes over the value at i if goOn, and else stops.
func (e *Encoder) skipIf(goOn bool, i int) int {
	if !goOn {
		return stop
	}
	end := jsonscan.Value(e.src, i, e.depth)
	if !e.spend(max(end, ^end) - i) {
		return stop
	}
	return end
}

func (e *Encoder) refuse(i int, code string, message func() string) int {
	return e.skipIf(e.note("", code, message), i)
}

// misfit refuses the value at i as not being a t. The reason, if any, follows a colon.
func (e *Encoder) misfit(t *Type, i int, code, reason string) int {
	return e.refuse(i, code, func() string {
		if reason != "" {
			reason = ": " + reason
		}
		return "expected " + e.expectation(t) + ", got " + e.describe(i) + reason
	})
}

func (e *Encoder) wrongType(t *Type, i int) int { return e.misfit(t, i, CodeWrongType, "") }

func (e *Encoder) missing(f *Field) bool {
	return e.note(f.Name, CodeMissingField, func() string {
		return "the field is missing and has no default; expected " + e.expectation(f.Type)
	})
}

func (e *Encoder) repeated(member int) bool {
	e.trail[e.depth-1] = member
	return e.note("", CodeDuplicateKey, func() string { return "the key is given twice, or once more under an alias" })
}

// unknown deals with a member that the record has no field for. Its value is at i.
func (e *Encoder) unknown(t *Type, member, i int) int {
	if e.relaxed || e.dialect == defaultJSON {
		end := e.skipIf(true, i)
		e.drop(Drop{member, end})
		return end
	}
	return e.refuse(i, CodeUnknownField, func() string {
		name, _, _ := e.content(member)
		return t.Name + " has no field " + quote(name) + e.hint(name, t.fieldNames)
	})
}

func (t *Type) fieldNames(yield func(string) bool) {
	for n := 0; n < len(t.Fields) && yield(t.Fields[n].Name); {
		n++
	}
}

// appendPath appends the trail as text. Without indexes, all of an array's items have one path.
func (e *Encoder) appendPath(dst []byte, indexes bool) []byte {
	start := len(dst)
	for _, step := range e.trail[:e.depth] {
		switch {
		case step == tagStep:
		case step >= 0:
			if len(dst) > start {
				dst = append(dst, '.')
			}
			name, end, _ := e.content(step)
			e.effort -= (end - step) / 8
			name, rest := clip(name, 128)
			dst = append(append(dst, name...), rest...)
		case indexes:
			dst = append(strconv.AppendInt(append(dst, '['), int64(^step), 10), ']')
		}
	}
	return dst
}

// clip shortens text at a character's start, and returns "..." as well if it did.
func clip(text []byte, most int) (short []byte, rest string) {
	if len(text) <= most {
		return text, ""
	}
	for most > 0 && !utf8.RuneStart(text[most]) {
		most--
	}
	return text[:most], "..."
}

func quote(text []byte) string {
	text, rest := clip(text, 48)
	return string(jsonscan.AppendString(make([]byte, 0, 64), text)) + rest
}

// describe says what the value at i is.
func (e *Encoder) describe(i int) string {
	switch c := jsonscan.At(e.src, i); classOf[c] {
	case objectClass:
		return "an object"
	case arrayClass:
		return "an array"
	case nullClass:
		return "null"
	case booleanClass:
		return "the boolean " + strconv.FormatBool(c == 't')
	case stringClass:
		text, _, _ := e.content(i)
		return "the string " + quote(text)
	default:
		text, rest := clip(e.src[i:max(i, jsonscan.Number(e.src, i))], 48)
		return "the number " + string(text) + rest
	}
}

var plainExpectations = map[Kind]string{
	Null: "null", Boolean: "a boolean", Int: "an int", Long: "a long", Float: "a float", Double: "a double",
	String: "a string", Array: "an array", Map: "an object (a map)",
}

// expectation says what a value of the type looks like.
func (e *Encoder) expectation(t *Type) string {
	plain, bytesForm := e.dialect == plainJSON, "as base64"
	if !plain {
		bytesForm = "as a string of the characters U+0000 to U+00FF"
	}
	switch {
	case t.Kind == Union:
		return "one of " + t.String()
	case t.Kind == Record:
		return "an object (" + t.String() + ")"
	case t.Kind == Enum:
		return "a symbol of " + t.Name + " (" + list(len(t.Symbols), func(n int) string { return t.Symbols[n] }) + ")"
	case t.Logical == UUID && (plain || t.Kind == String):
		return `a uuid, such as "123e4567-e89b-12d3-a456-426614174000"`
	case plain && t.unit != 0:
		return "a " + string(t.Logical) + `, as its number or as text such as "` + timeTypes[t.Logical].example + `"`
	case plain && t.Logical == Decimal:
		return fmt.Sprintf("a decimal of up to %d digits, %d of them after the point", t.Precision, t.Scale)
	case plain && t.Logical == BigDecimal:
		return "a decimal number"
	case plain && t.Logical == Duration:
		return `a duration, such as "P1M2DT3.5S"`
	case t.Kind == Fixed:
		return fmt.Sprintf("%d bytes %s", t.Size, bytesForm)
	case t.Kind == Bytes:
		return "bytes " + bytesForm
	}
	return plainExpectations[t.Kind]
}
