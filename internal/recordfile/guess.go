package recordfile

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	notInName = regexp.MustCompile(`\W+`)
	// A leading zero or plus sign makes a code, such as a postcode, rather than a number.
	codePattern = regexp.MustCompile(`^(\+|0\d)`)
)

// guess gives each column of a table without a schema an Avro name, and the kind of its cells.
func (t *table) guess(sample []byte, whole bool) error {
	possible := make([][]cellKind, len(t.members))
	eachRow(sample, t.Delimiter, t.padded, whole, func(r *row, _ Position) bool {
		for i, m := range t.members {
			if m.column >= len(r.cells) {
				break
			}
			cell := bytes.TrimSpace(r.cells[m.column])
			if len(cell) == 0 {
				continue
			}
			if possible[i] == nil {
				possible[i] = []cellKind{numberCell, booleanCell, jsonCell, textCell}
			}
			possible[i] = slices.DeleteFunc(possible[i], func(kind cellKind) bool { return !looksLike(kind, cell) })
		}
		return true
	})
	for i, m := range t.members {
		name := avroName(m.path)
		if fold(name) != fold(m.path) {
			return fmt.Errorf("the column %.64q needs a name in Latin letters to be an Avro field", m.path)
		}
		m.key, m.nullable = newMember(name, m.path).key, true
		if len(possible[i]) > 1 {
			m.kinds = possible[i][:1]
		}
	}
	return nil
}

// avroName returns a name that Avro allows.
func avroName(column string) string {
	if notInName.MatchString(column) {
		column = strings.ToLower(strings.Trim(notInName.ReplaceAllString(withoutAccents(column), "_"), "_"))
	}
	if column == "" || column[0] <= '9' {
		return "_" + column
	}
	return column
}

func looksLike(kind cellKind, cell []byte) bool {
	switch kind {
	case numberCell:
		_, point := appendNumeral(nil, cell, '.')
		_, comma := appendNumeral(nil, cell, ',')
		return (point || comma) && !codePattern.Match(cell)
	case booleanCell:
		return bytes.EqualFold(cell, []byte("true")) || bytes.EqualFold(cell, []byte("false"))
	default:
		_, err := spelling{}.appendCell(nil, kind, cell)
		return err == nil
	}
}
