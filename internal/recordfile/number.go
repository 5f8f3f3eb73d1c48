package recordfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var (
	// A numeral is a sign, a whole part that may be grouped in thousands, a fraction and an exponent.
	pointNumeral = regexp.MustCompile(`^([-+−]?)(\d*|[1-9]\d{0,2}(?:[, '’\x{a0}\x{202f}]\d{3})+)(?:\.(\d*))?([eE][-+]?\d+)?$`)
	commaNumeral = regexp.MustCompile(`^([-+−]?)(\d*|[1-9]\d{0,2}(?:[. '’\x{a0}\x{202f}]\d{3})+)(?:,(\d*))?([eE][-+]?\d+)?$`)
)

func (s spelling) appendNumber(dst, cell []byte, whole bool) ([]byte, error) {
	if whole && bytes.ContainsAny(cell, "eE") && bytes.ContainsAny(cell, ".,") {
		return nil, errors.New("is not a whole number written in full; a spreadsheet rounds long ones unless their column is formatted as text")
	}
	if s.mark != 0 {
		if out, ok := appendNumeral(dst, cell, s.mark); ok {
			return out, nil
		}
	}
	point, isPoint := appendNumeral(nil, cell, '.')
	comma, isComma := appendNumeral(nil, cell, ',')
	switch {
	case !isPoint && !isComma:
		return nil, errors.New("is not a number")
	case s.mark != 0:
		return nil, fmt.Errorf("is not a number with %q as the decimal mark, which the decimal option or the file's first rows chose", s.mark)
	case !isPoint:
		return append(dst, comma...), nil
	case !isComma, bytes.Equal(point, comma), s.plainPoint && !whole && bytes.Contains(cell, []byte(".")):
		return append(dst, point...), nil
	}
	return nil, fmt.Errorf("may be %s or %s; set the decimal option to point or comma", point, comma)
}

// appendNumeral appends, as a JSON number, a cell that is a number under the given decimal mark.
func appendNumeral(dst, cell []byte, mark byte) ([]byte, bool) {
	if at, ok := plainNumeral(cell, mark); ok {
		if dst = append(dst, cell...); at > 0 {
			dst[len(dst)-len(cell)+at] = '.'
		}
		return dst, true
	}
	pattern := pointNumeral
	if mark == ',' {
		pattern = commaNumeral
	}
	parts := pattern.FindSubmatch(cell)
	if parts == nil || len(parts[2])+len(parts[3]) == 0 {
		return dst, false
	}
	if sign := string(parts[1]); sign != "" && sign != "+" {
		dst = append(dst, '-')
	}
	digits := strings.TrimLeft(string(bytes.Map(onlyDigits, parts[2])), "0")
	if dst = append(dst, digits...); digits == "" {
		dst = append(dst, '0')
	}
	if len(parts[3]) > 0 {
		dst = append(append(dst, '.'), parts[3]...)
	}
	return append(dst, parts[4]...), true
}

// plainNumeral reports whether a cell is a JSON number but for its mark, and where that is.
func plainNumeral(cell []byte, mark byte) (at int, ok bool) {
	first := 0
	if len(cell) > 0 && cell[0] == '-' {
		first = 1
	}
	for i := first; i < len(cell); i++ {
		switch c := cell[i]; {
		case c == mark && at == 0 && i > first && i < len(cell)-1:
			at = i
		case c < '0' || c > '9', i == first+1 && cell[first] == '0':
			return 0, false
		}
	}
	return at, len(cell) > first
}

func onlyDigits(c rune) rune {
	if c < '0' || c > '9' {
		return -1
	}
	return c
}
