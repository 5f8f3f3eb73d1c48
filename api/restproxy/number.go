package restproxy

import (
	"slices"
	"strconv"
)

func appendInt[T ~int | ~int32 | ~int64](dst []byte, before string, n T) []byte {
	return appendDigits(append(dst, before...), int64(n))
}

// appendDigits writes in place. Package strconv copies digits that it has just written, and that
// makes the processor wait for all earlier writes to a long reply.
func appendDigits(dst []byte, n int64) []byte {
	switch {
	case n < 0 || n >= 1e18:
		return strconv.AppendInt(dst, n, 10)
	case n < 10:
		return append(dst, '0'+byte(n))
	}
	start, count := len(dst), 1
	for limit := int64(10); n >= limit; limit *= 10 {
		count++
	}
	dst = slices.Grow(dst, count)[:start+count]
	for i, rest := len(dst)-1, uint64(n); i >= start; i, rest = i-1, rest/10 {
		dst[i] = '0' + byte(rest%10)
	}
	return dst
}
