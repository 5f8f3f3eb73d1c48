package api

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"

	"headgate/protocol"
)

// jsonType is shared by every reply; net/http only reads it.
var jsonType = []string{"application/json"}

// writeJSON answers with value, on one line.
func writeJSON(c *gin.Context, status int, value any) {
	text, err := json.Marshal(value)
	if err != nil {
		status = http.StatusInternalServerError
		text, _ = json.Marshal(errorBody{Errors: []protocol.Problem{refusalOf(err).Problem}}) // holds only strings
	}
	c.Header("Content-Length", strconv.Itoa(len(text)+1))
	c.Header("X-Content-Type-Options", "nosniff")
	writeText(c, status, append(text, '\n'))
}

func writeText(c *gin.Context, status int, text []byte) {
	c.Writer.Header()["Content-Type"] = jsonType
	SetStatus(c, status)
	_, _ = c.Writer.Write(text) // a caller that has left cannot be told
}

// appendReport appends what encoding/json would, without its reflection, for the usual reply: one
// ingestor, no errors and no names that need escaping. For any other it returns false.
func appendReport(dst []byte, r *protocol.Report) ([]byte, bool) {
	if len(r.Ingestors) != 1 || len(r.Errors)+len(r.DroppedFields)+len(r.Preview)+len(r.Timeline)+len(r.Unanswered) > 0 ||
		r.ID.IsZero() || r.Stream == "" || r.Repeat || r.Skipped != 0 || !r.At.IsZero() || r.Millis != 0 || r.Node != "" {
		return dst, false
	}
	in := &r.Ingestors[0]
	plain := isPlain(r.Stream) && isPlain(in.Name)
	dst = r.ID.Append(append(dst, `{"id":"`...))
	dst = appendText(dst, `","stream":"`, r.Stream)
	dst = appendText(dst, `","ack":"`, r.Ack.String())
	dst = appendText(dst, `","outcome":"`, string(r.Outcome))
	dst = appendInt(dst, `","records":`, r.Records)
	dst = appendText(dst, `,"ingestors":{"`, in.Name)
	dst = appendText(dst, `":{"outcome":"`, string(in.Outcome))
	if in.Delivery != "" {
		dst = appendText(dst, `","delivery":"`, string(in.Delivery))
	}
	dst = append(dst, '"')
	for i, run := range in.Offsets {
		if i == 0 {
			dst = append(dst, `,"offsets":[`...)
		}
		dst = appendInt(dst, `{"partition":`, run.Partition)
		dst = appendInt(dst, `,"first":`, run.First)
		dst = appendInt(dst, `,"count":`, run.Count)
		dst = closeItem(dst, i, len(in.Offsets))
	}
	for i, schema := range in.Schemas {
		if i == 0 {
			dst = append(dst, `,"schemas":[`...)
		}
		plain = plain && schema.Subject != "" && schema.Version != 0 && isPlain(schema.Subject)
		dst = appendText(dst, `{"subject":"`, schema.Subject)
		dst = appendInt(dst, `","version":`, schema.Version)
		dst = appendInt(dst, `,"id":`, schema.ID)
		dst = closeItem(dst, i, len(in.Schemas))
	}
	dst = append(dst, "}}"...)
	if r.Filtered != 0 {
		dst = appendInt(dst, `,"filtered":`, r.Filtered)
	}
	return append(dst, "}\n"...), plain
}

func appendText(dst []byte, before, text string) []byte {
	return append(append(dst, before...), text...)
}

func appendInt[T int | int32 | int64](dst []byte, before string, n T) []byte {
	return strconv.AppendInt(append(dst, before...), int64(n), 10)
}

// closeItem ends the ith object of an array of n.
func closeItem(dst []byte, i, n int) []byte {
	if i == n-1 {
		return append(dst, "}]"...)
	}
	return append(dst, "},"...)
}

// isPlain reports whether encoding/json writes s as it is.
func isPlain(s string) bool {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			return false
		}
	}
	return true
}
