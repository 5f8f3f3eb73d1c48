// Package extsort sorts more rows than fit in memory, through one temporary file.
package extsort

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

// Row is what is sorted: by Key, then by Rank, then in the order of arrival.
type Row struct {
	Key   []byte
	Rank  int64
	Value []byte
}

func compare(a, b *Row) int {
	if c := bytes.Compare(a.Key, b.Key); c != 0 {
		return c
	}
	return cmp.Compare(a.Rank, b.Rank)
}

// A stored row is the lengths of its key and value, its rank, its key and its value.
const headerSize = 4 + 4 + 8

func appendRow(dst []byte, r Row) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(r.Key)))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(r.Value)))
	dst = binary.LittleEndian.AppendUint64(dst, uint64(r.Rank))
	return append(append(dst, r.Key...), r.Value...)
}

func storedSize(header []byte) int {
	return headerSize + int(binary.LittleEndian.Uint32(header)) + int(binary.LittleEndian.Uint32(header[4:]))
}

func readRow(stored []byte) Row {
	keyEnd := headerSize + int(binary.LittleEndian.Uint32(stored))
	return Row{stored[headerSize:keyEnd], int64(binary.LittleEndian.Uint64(stored[8:])), stored[keyEnd:storedSize(stored)]}
}

// Sorter takes rows, then gives them back in order.
type Sorter struct {
	dir    string
	memory int
	run    run
	file   *os.File
	ends   []int64 // of the runs in file
}

// New returns a sorter that keeps about so many bytes in memory, up to 2 GiB, and the rest in dir.
// An empty dir is the system's.
func New(dir string, memory int) *Sorter { return &Sorter{dir: dir, memory: min(memory, 1<<31-1)} }

// Add copies a row.
func (s *Sorter) Add(r Row) error {
	if len(s.run.entries) > 0 && s.run.size()+headerSize+len(r.Key)+len(r.Value) > s.memory {
		if err := s.spill(); err != nil {
			return err
		}
	}
	s.run.add(r, s.memory)
	return nil
}

func (s *Sorter) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp(s.dir, "headgate-sort-"); err != nil {
			return fmt.Errorf("sort on disk: %w", err)
		}
		// Where an open file can lose its name, not even a kill leaves it behind.
		_ = os.Remove(s.file.Name())
	}
	w := bufio.NewWriterSize(s.file, 256<<10)
	err = s.run.drain(func(stored []byte) error {
		_, err := w.Write(stored)
		return err
	})
	if err == nil {
		err = w.Flush()
	}
	if err != nil {
		return fmt.Errorf("sort on disk: %w", err)
	}
	end, err := s.file.Seek(0, io.SeekCurrent)
	s.ends = append(s.ends, end)
	return err
}

// Each visits the rows in order, once. A row is valid only during its visit.
func (s *Sorter) Each(visit func(Row) error) error {
	if s.file == nil {
		return s.run.drain(func(stored []byte) error { return visit(readRow(stored)) })
	}
	if err := s.spill(); err != nil {
		return err
	}
	s.run = run{}
	var open cursors
	var start int64
	buffer := min(max(s.memory/len(s.ends)/2, 4<<10), 256<<10)
	for i, end := range s.ends {
		c := &cursor{order: i, in: bufio.NewReaderSize(io.NewSectionReader(s.file, start, end-start), buffer)}
		if err := c.next(); err != nil {
			return fmt.Errorf("sort on disk: %w", err)
		}
		open, start = append(open, c), end
	}
	for heap.Init(&open); len(open) > 0; {
		if err := visit(open[0].row); err != nil {
			return err
		}
		switch err := open[0].next(); {
		case err == nil:
			heap.Fix(&open, 0)
		case errors.Is(err, io.EOF):
			heap.Pop(&open)
		default:
			return fmt.Errorf("sort on disk: %w", err)
		}
	}
	return nil
}

// Close frees the temporary file.
func (s *Sorter) Close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}

// cursor reads one run from the file.
type cursor struct {
	order  int
	in     *bufio.Reader
	row    Row
	stored []byte
}

func (c *cursor) next() error {
	header, err := c.in.Peek(headerSize)
	if err != nil {
		return err
	}
	size := storedSize(header)
	if cap(c.stored) < size {
		c.stored = make([]byte, 2*size)
	}
	if _, err := io.ReadFull(c.in, c.stored[:size]); err != nil {
		return err
	}
	c.row = readRow(c.stored)
	return nil
}

// cursors implements [heap.Interface].
type cursors []*cursor

func (h *cursors) Len() int      { return len(*h) }
func (h *cursors) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }

func (h *cursors) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return cmp.Or(compare(&a.row, &b.row), a.order-b.order) < 0
}

func (h *cursors) Push(x any) {
	c, _ := x.(*cursor)
	*h = append(*h, c)
}

func (h *cursors) Pop() any {
	n := len(*h) - 1
	c := (*h)[n]
	*h = (*h)[:n]
	return c
}
