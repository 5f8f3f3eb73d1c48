package avro

import (
	"strings"

	"headgate/internal/jsonscan"
)

// looseBoolean reads 0 and 1, and "true" and "false" in any letter case.
func (e *Encoder) looseBoolean(t *Type, i int) int {
	if jsonscan.At(e.src, i) == '"' {
		text, end, _ := e.content(i)
		for n, spelling := range [...]string{"false", "true"} {
			if len(text) == len(spelling) && strings.EqualFold(string(text), spelling) {
				e.out = append(e.out, byte(n))
				return end
			}
		}
	} else if digit := jsonscan.At(e.src, i) - '0'; digit <= 1 && jsonscan.Number(e.src, i) == i+1 {
		e.out = append(e.out, digit)
		return i + 1
	}
	return e.wrongType(t, i)
}

// notString deals with another type of value where a string belongs. In loose JSON a number or a
// boolean becomes its own text.
func (e *Encoder) notString(t *Type, i int) int {
	if c := classOf[jsonscan.At(e.src, i)]; !e.loose || c != numberClass && c != booleanClass {
		return e.wrongType(t, i)
	}
	end := jsonscan.Value(e.src, i, e.depth)
	if end >= 0 {
		e.long(int64(end - i))
		e.out = append(e.out, e.src[i:end]...)
	}
	return end
}
