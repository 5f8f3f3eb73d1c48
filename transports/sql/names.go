package sql

import (
	"fmt"
	"slices"
	"strings"

	"headgate/protocol"
)

// The same limits hold for both databases, so that a stream can move from one to the other.
const (
	maxNameBytes = 63 // PostgreSQL silently cuts longer names, which could merge two
	maxColumns   = 1000

	// keyColumn holds keys that are not made of whole top-level fields.
	keyColumn = "_key"
)

var (
	reservedPrefixes = []string{"pg_", "sqlite_", "_headgate"}
	reservedColumns  = []string{keyColumn, "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}
)

func checkName(what, name string) error {
	switch {
	case name == "" || strings.ContainsRune(name, 0):
		return fmt.Errorf("a %s's name cannot be empty or hold a NUL character", what)
	case len(name) > maxNameBytes:
		return fmt.Errorf("the name %.80q has %d bytes, and a %s's may have %d", name, len(name), what, maxNameBytes)
	}
	return nil
}

func checkTableName(name string) error {
	for _, prefix := range reservedPrefixes {
		if strings.HasPrefix(strings.ToLower(name), prefix) {
			return fmt.Errorf("the table name %.80q starts with %q, which is reserved", name, prefix)
		}
	}
	return checkName("table", name)
}

func checkColumnName(name string) error {
	if slices.ContainsFunc(reservedColumns, func(reserved string) bool { return strings.EqualFold(reserved, name) }) {
		return fmt.Errorf("the column name %q is reserved; rename the field", name)
	}
	return checkName("column", name)
}

// fieldNames is the fields of one record, by their names in lower case.
type fieldNames map[string]string

// add returns a problem if the field cannot have a column of its own.
func (seen fieldNames) add(name string) *protocol.Problem {
	folded := strings.ToLower(name)
	err := checkColumnName(name)
	if other, taken := seen[folded]; taken {
		err = fmt.Errorf("the fields %q and %q would share one column", other, name)
	} else if len(seen) == maxColumns {
		err = fmt.Errorf("the record has more than %d fields", maxColumns)
	}
	if err != nil {
		return &protocol.Problem{Path: fmt.Sprintf("%.80s", name), Code: codeColumn, Message: err.Error()}
	}
	seen[folded] = name
	return nil
}
