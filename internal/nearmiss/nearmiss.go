// Package nearmiss finds the name that someone probably meant.
package nearmiss

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxLength keeps the comparison quick whatever was typed.
const maxLength = 128

// Find returns the known name closest to name, if one is close enough to be a slip.
func Find(name string, known []string) (string, bool) {
	if len(name) > maxLength {
		return "", false
	}
	name = strings.ToLower(name)
	best, least := "", min(max(2, len(name)/3), len(name)-1)+1
	for _, candidate := range known {
		if len(candidate) > maxLength {
			continue
		}
		if d := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	return best, best != ""
}

// Hint ends a message about an unknown name: with the near miss, or else the first known names.
func Hint(name string, known []string) string {
	const most = 24
	switch near, ok := Find(name, known); {
	case ok:
		return fmt.Sprintf("did you mean %q?", near)
	case len(known) == 0:
		return "none is expected here"
	case len(known) > most:
		return "expected one of " + strings.Join(known[:most], ", ") + ", ..."
	}
	return "expected one of " + strings.Join(known, ", ")
}
