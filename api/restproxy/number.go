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
	if n < 0 || n >= 1e18 {
		return strconv.AppendInt(dst, n, 10)
	}
	start, count := len(dst), 1
	for limit := int64(10); n >= limit; limit *= 10 {
		count++
	}
	dst = slices.Grow(dst, count)[:start+count]
	digits, rest := dst[start:], uint64(n)
	for ; len(digits) >= 2; digits, rest = digits[:len(digits)-2], rest/100 {
		pair := byte(rest % 100)
		digits[len(digits)-2], digits[len(digits)-1] = '0'+pair/10, '0'+pair%10
	}
	if len(digits) == 1 {
		digits[0] = '0' + byte(rest)
	}
	return dst
}
