package protocol

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"time"
	"uuid"
)

// ID names a request or an event. Its text is that of a UUID.
type ID [16]byte

// NewRequestID lays out a version 7 UUID: the time, 26 bits of salt and 48 bits of serial.
// IDs sort by time, and [ID.Serial] gives the serial back.
func NewRequestID(at time.Time, salt uint32, serial uint64) ID {
	var id ID
	binary.BigEndian.PutUint64(id[0:], uint64(at.UnixMilli())<<16)
	binary.BigEndian.PutUint64(id[8:], serial)
	binary.BigEndian.PutUint32(id[6:], 0x7000_8000|spread(salt))
	return id
}

// DeriveID returns the same version 8 UUID for the same parts, on any node.
func DeriveID(parts ...string) ID {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	id := ID(sum[:16])
	id[6] = id[6]&0x0f | 0x80
	id[8] = id[8]&0x3f | 0x80
	return id
}

// Child returns the ID of the nth event that descends from id. It is distinct for each n below
// 2^26-1.
func (id ID) Child(n int) ID {
	binary.BigEndian.PutUint32(id[6:], binary.BigEndian.Uint32(id[6:])^spread(uint32(n+1)))
	return id
}

// spread places 26 bits in bytes 6 to 9 of a UUID, around its version and variant.
func spread(v uint32) uint32 { return v&0x3fff | (v>>14&0xfff)<<16 }

// Serial returns the serial of an ID made by [NewRequestID].
func (id ID) Serial() uint64 { return binary.BigEndian.Uint64(id[8:]) & (1<<48 - 1) }

// Time returns the time of an ID made by [NewRequestID].
func (id ID) Time() time.Time { return time.UnixMilli(int64(binary.BigEndian.Uint64(id[:]) >> 16)) }

// IsZero reports whether the ID is unset.
func (id ID) IsZero() bool { return id == ID{} }

// Append appends the ID's 36 characters to dst.
func (id ID) Append(dst []byte) []byte {
	dst = slices.Grow(dst, 36)[:len(dst)+36]
	t := (*[36]byte)(dst[len(dst)-36:])
	hex.Encode(t[0:], id[0:4])
	hex.Encode(t[9:], id[4:6])
	hex.Encode(t[14:], id[6:8])
	hex.Encode(t[19:], id[8:10])
	hex.Encode(t[24:], id[10:])
	t[8], t[13], t[18], t[23] = '-', '-', '-', '-'
	return dst
}

func (id ID) String() string { return string(id.Append(nil)) }

// MarshalText returns the ID's text.
func (id ID) MarshalText() ([]byte, error) { return id.Append(nil), nil }

// UnmarshalText reads a UUID.
func (id *ID) UnmarshalText(text []byte) error { return (*uuid.UUID)(id).UnmarshalText(text) }
