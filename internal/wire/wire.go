// Package wire encodes the values that Headgate keeps in its store.
//
// Integers are varints. Bytes are a length plus one, then the content, so that zero can stand for
// nil. A record is:
//
//	id[16] op[1] time partition index key value header-count (name value)...
package wire

import (
	"encoding/binary"
	"errors"

	"headgate/protocol"
)

// ErrMalformed is the error of a [Reader] that met something no writer wrote.
var ErrMalformed = errors.New("malformed entry in the store")

// AppendInt appends a signed integer.
func AppendInt[T ~int | ~int32 | ~int64 | ~uint8](dst []byte, v T) []byte {
	return binary.AppendVarint(dst, int64(v))
}

// AppendBool appends a boolean.
func AppendBool(dst []byte, v bool) []byte {
	if v {
		return AppendInt(dst, 1)
	}
	return AppendInt(dst, 0)
}

// AppendBytes appends b, keeping nil apart from empty.
func AppendBytes(dst, b []byte) []byte {
	if b == nil {
		return append(dst, 0)
	}
	return append(AppendInt(dst, len(b)+1), b...)
}

// AppendString appends s.
func AppendString(dst []byte, s string) []byte { return append(AppendInt(dst, len(s)+1), s...) }

// AppendStrings appends a list of strings.
func AppendStrings(dst []byte, list []string) []byte {
	dst = AppendInt(dst, len(list))
	for _, s := range list {
		dst = AppendString(dst, s)
	}
	return dst
}

// AppendHeaders appends two lists of headers as one.
func AppendHeaders(dst []byte, first, second []protocol.Header) []byte {
	dst = AppendInt(dst, len(first)+len(second))
	for _, list := range [...][]protocol.Header{first, second} {
		for _, h := range list {
			dst = AppendString(AppendString(dst, h.Name), h.Value)
		}
	}
	return dst
}

// AppendRecord appends r without its origin, with shared ahead of its own headers.
func AppendRecord(dst []byte, r *protocol.Record, shared []protocol.Header) []byte {
	dst = append(dst, r.ID[:]...)
	dst = AppendInt(dst, r.Op)
	dst = AppendInt(dst, r.Time)
	dst = AppendInt(dst, r.Partition)
	dst = AppendInt(dst, r.Index)
	dst = AppendBytes(dst, r.Key)
	dst = AppendBytes(dst, r.Value)
	return AppendHeaders(dst, shared, r.Headers)
}

// Reader reads values in the order they were appended. After a fault it returns zero values, and
// Err says so. The bytes it returns are part of its input.
type Reader struct {
	rest []byte
	bad  bool
}

// NewReader returns a reader of data.
func NewReader(data []byte) *Reader { return &Reader{rest: data} }

// Err returns [ErrMalformed] if a read has failed.
func (r *Reader) Err() error {
	if r.bad {
		return ErrMalformed
	}
	return nil
}

func (r *Reader) fail() { r.rest, r.bad = nil, true }

func (r *Reader) take(n int) []byte {
	if n > len(r.rest) {
		r.fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Int reads a signed integer.
func (r *Reader) Int() int64 {
	v, n := binary.Varint(r.rest)
	if n <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// UpTo reads an integer from 0 to limit.
func (r *Reader) UpTo(limit int) int {
	v := r.Int()
	if v < 0 || v > int64(limit) {
		r.fail()
		return 0
	}
	return int(v)
}

// Count reads the length of a list, each of whose items takes at least a byte.
func (r *Reader) Count() int { return r.UpTo(len(r.rest)) }

// Bool reads a boolean.
func (r *Reader) Bool() bool { return r.UpTo(1) == 1 }

// Bytes reads bytes, or nil.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	if n == 0 {
		return nil
	}
	return r.take(n - 1)
}

// Text reads a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// ID reads 16 bytes.
func (r *Reader) ID() (id protocol.ID) {
	copy(id[:], r.take(len(id)))
	return id
}

// Strings reads a list of strings.
func (r *Reader) Strings() (list []string) {
	for n := r.Count(); n > 0 && !r.bad; n-- {
		list = append(list, r.Text())
	}
	return list
}

// Headers reads a list of headers.
func (r *Reader) Headers() (list []protocol.Header) {
	for n := r.Count(); n > 0 && !r.bad; n-- {
		list = append(list, protocol.Header{Name: r.Text(), Value: r.Text()})
	}
	return list
}

// Record reads a record, which has no origin.
func (r *Reader) Record() protocol.Record {
	return protocol.Record{
		ID:        r.ID(),
		Op:        protocol.Op(r.UpTo(int(protocol.Update))),
		Time:      r.Int(),
		Partition: int32(r.Int()),
		Index:     int32(r.Int()),
		Key:       r.Bytes(),
		Value:     r.Bytes(),
		Headers:   r.Headers(),
	}
}
