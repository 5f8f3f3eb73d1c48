// Package stamp gives events the versions and IDs of their numbered places in a source, without
// an allocation or a SHA-256 for each.
package stamp

import (
	"encoding/binary"
	"strconv"
	"strings"

	"headgate/protocol"
)

const (
	blockBits = 24 // places that share one derived ID; ID.Child tells apart more than this
	chunkSize = 4096
)

// Stamper stamps the events of one file or partition.
type Stamper struct {
	prefix string
	source []string
	block  int64
	base   protocol.ID
	text   strings.Builder // versions are cut from it
}

// New returns a stamper whose versions start with prefix, and whose IDs depend on source.
func New(prefix string, source ...string) *Stamper {
	return &Stamper{prefix: prefix, source: source, block: -1}
}

// Version returns the version of the place n.
func (s *Stamper) Version(n int64) string {
	var digits [20]byte
	if need := len(s.prefix) + len(digits); s.text.Cap()-s.text.Len() < need {
		s.text.Reset()
		s.text.Grow(max(need, chunkSize))
	}
	start := s.text.Len()
	s.text.WriteString(s.prefix)
	s.text.Write(strconv.AppendInt(digits[:0], n, 10))
	return s.text.String()[start:]
}

// ID returns the ID of the event at the place n. mark is a hash of what is there, so that a source
// that is replaced by another of the same name does not repeat its IDs.
func (s *Stamper) ID(n int64, mark uint64) protocol.ID {
	if block := n >> blockBits; block != s.block {
		s.block, s.base = block, protocol.DeriveID(append([]string{strconv.FormatInt(block, 10)}, s.source...)...)
	}
	id := s.base.Child(int(n & (1<<blockBits - 1)))
	binary.BigEndian.PutUint64(id[8:], binary.BigEndian.Uint64(id[8:])^mark>>16)
	return id
}
