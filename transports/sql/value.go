package sql

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"headgate/internal/jsonscan"
)

// appendValue appends the text that the column is given for a JSON value. It refuses what the
// database would round or cut without a word. Its errors continue a sentence about the column.
func (c *column) appendValue(dst, value []byte) ([]byte, error) {
	if c.class == classJSON || c.class == classArray {
		return append(dst, value...), nil
	}
	start := len(dst)
	dst, exact := jsonscan.AppendText(dst, value)
	text := dst[start:]
	switch {
	case !exact:
		return dst, errors.New("cannot hold half of a surrogate pair")
	case c.strict && c.class == classBoolean && string(text) != "true" && string(text) != "false":
		return dst, errors.New("takes true or false")
	case c.strict && !c.readsAsNumber(text):
		return dst, errors.New("takes a number")
	case c.rounds && places(text, c.class != classTime) > c.places:
		return dst, fmt.Errorf("keeps %d decimal places, and would round the value", c.places)
	case c.class == classDate && len(text) > len(time.DateOnly) && bytes.ContainsRune(text, ':'):
		return dst, errors.New("would drop the value's time of day")
	case c.zoneless && hasOffset(text):
		return dst, errors.New("would drop the value's offset from UTC")
	case c.class == classBytes:
		if _, err := base64.StdEncoding.AppendDecode(nil, text); err != nil {
			return dst, errors.New("takes base64 text")
		}
	}
	return dst, nil
}

// readsAsNumber reports whether text suits a column of numbers, or the column is of another class.
func (c *column) readsAsNumber(text []byte) bool {
	switch c.class {
	case classInteger:
		return jsonscan.Number(text, 0) == len(text)
	case classDecimal, classFloat:
		return jsonscan.Number(text, 0) == len(text) || slices.Contains([]string{"NaN", "Infinity", "-Infinity"}, string(text))
	default:
		return true
	}
}

// hasOffset reports whether a time ends in an offset other than zero, such as +02:00.
func hasOffset(text []byte) bool {
	sign := bytes.LastIndexAny(text, "+-")
	return sign >= 0 && (text[sign] == '+' || bytes.ContainsRune(text[:sign], ':')) && bytes.ContainsAny(text[sign:], "123456789")
}

// places counts the digits that a number, or the seconds of a time, needs after the point. It is
// negative for a number that ends in zeros.
func places(text []byte, number bool) int {
	var exponent int64
	if at := bytes.IndexAny(text, "eE"); number && at >= 0 {
		exponent, _ = strconv.ParseInt(string(text[at+1:]), 10, 32) // too large a one comes back as the limit
		text = text[:at]
	}
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	digits := len(fraction) - len(bytes.TrimLeft(fraction, "0123456789"))
	n := len(bytes.TrimRight(fraction[:digits], "0"))
	if n == 0 && number {
		significant := bytes.TrimRight(whole, "0")
		if len(significant) == 0 || string(significant) == "-" {
			return math.MinInt
		}
		n = len(significant) - len(whole)
	}
	return n - int(exponent)
}
