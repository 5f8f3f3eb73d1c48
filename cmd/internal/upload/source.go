package upload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"headgate/internal/recordfile"
	"headgate/protocol"
)

const (
	batchBytes = 2 << 20
	// linger is how long a record from a pipe waits for others.
	linger = 200 * time.Millisecond
	stdin  = "-"
)

var errChanged = errors.New("the input is not what it was before the place to resume at; put it back, or send all of it with --restart")

// batch is a run of records, from one file or several.
type batch struct {
	entries []entry
	json    []byte // one record on each line
	raw     []byte // the text of those that the file has in another form
	read    int64  // bytes of input so far
	notes   []string
	last    bool
	err     error // why there is no more, unless the input has ended
}

type span struct{ from, to int }

func (s span) of(text []byte) []byte { return text[s.from:s.to] }

// entry is one record of a batch.
type entry struct {
	json, raw  span
	file       string
	line       int64
	digest     uint64 // of all the records up to this one
	unreadable *protocol.Problem
	refused    []protocol.Problem // by the server
}

func (e *entry) faulty() bool { return e.unreadable != nil || e.refused != nil }

func (b *batch) fault(e *entry) Fault {
	f := Fault{File: e.file, Line: e.line, Errors: e.refused, Text: string(e.raw.of(b.raw))}
	if e.unreadable != nil {
		f.Errors = []protocol.Problem{*e.unreadable}
	} else if f.Text == "" {
		f.Text = string(b.json[e.json.from : e.json.to-1])
	}
	return f
}

// measure checks that the files are there and that no output would overwrite one. It returns
// their size, or 0 if one is a pipe.
func measure(files []string, outputs ...string) (int64, error) {
	size, known := int64(0), true
	for _, name := range files {
		if name == stdin {
			known = false
			continue
		}
		info, err := os.Stat(name)
		if err != nil {
			return 0, err
		}
		if info.IsDir() {
			return 0, fmt.Errorf("%s is a directory; name the files in it", name)
		}
		for _, output := range outputs {
			if other, err := os.Stat(output); err == nil && os.SameFile(info, other) {
				return 0, fmt.Errorf("%s is to be sent, so it cannot also be written", output)
			}
		}
		size, known = size+info.Size(), known && info.Mode().IsRegular()
	}
	if !known {
		return 0, nil
	}
	return size, nil
}

// source reads a job's files into batches, on a goroutine of its own. Two batches go round.
type source struct {
	job         *Job
	full, empty chan *batch
	done        <-chan struct{}

	// mu is held except while waiting for input, which is when a lingering batch can be sent.
	mu      sync.Mutex
	batch   *batch // nil once the run has ended
	input   io.Reader
	read    int64
	records int64
	digest  uint64

	skip       int64 // records that an earlier run settled
	skipDigest uint64
	together   int64 // the batch does not end before this record, since it was in flight
}

func startSource(ctx context.Context, job *Job, state *checkpoint, live bool) *source {
	s := &source{
		job: job, full: make(chan *batch), empty: make(chan *batch, 2), done: ctx.Done(), batch: &batch{},
		skip: state.Done, skipDigest: state.Digest, together: state.Done + int64(state.inFlight()),
	}
	s.empty <- &batch{}
	go s.run()
	if live {
		go s.flushLingering()
	}
	return s
}

func (s *source) run() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	for i := 0; i < len(s.job.Files) && err == nil; i++ {
		err = s.readFile(s.job.Files[i])
	}
	if err == nil && s.records < s.together {
		err = errChanged
	}
	if s.batch != nil {
		s.batch.last, s.batch.err = true, err
		s.flush()
	}
}

func (s *source) flushLingering() {
	ticker := time.NewTicker(linger)
	defer ticker.Stop()
	for {
		select {
		case <-s.done:
			return
		case <-ticker.C:
		}
		s.mu.Lock()
		if s.batch != nil && len(s.batch.entries) > 0 && s.records >= s.together {
			s.flush()
		}
		s.mu.Unlock()
	}
}

func (s *source) flush() {
	b := s.batch
	s.batch, b.read = nil, s.read
	select {
	case s.full <- b:
	case <-s.done:
		return
	}
	select {
	case b = <-s.empty:
		*b = batch{entries: b.entries[:0], json: b.json[:0], raw: b.raw[:0]}
		s.batch = b
	case <-s.done:
	}
}

// Read reads the present file.
func (s *source) Read(into []byte) (int, error) {
	s.mu.Unlock()
	n, err := s.input.Read(into)
	s.mu.Lock()
	s.read += int64(n)
	return n, err
}

func (s *source) readFile(name string) error {
	if name == stdin {
		name, s.input = "stdin", s.job.Stdin
	} else {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		s.input = file
	}
	relaxed := s.job.Send.Validation != nil && *s.job.Send.Validation == protocol.Relaxed
	reader := recordfile.NewReader(s, name, recordfile.Options{Dialect: s.job.Dialect, Schema: s.job.Schema, KeepUnknown: relaxed})
	defer reader.Close()
	for first := true; ; first = false {
		record, err := reader.Next()
		switch {
		case s.batch == nil:
			return context.Canceled
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		if table := reader.Table(); first && table != nil && table.Line > 1 {
			s.batch.notes = append(s.batch.notes, fmt.Sprintf("%s:%d: taking this line as the header", name, table.Line))
		}
		if err := s.add(name, &record); err != nil {
			return err
		}
	}
}

func (s *source) add(file string, record *recordfile.Record) error {
	const odd = 0x9e3779b97f4a7c15 // makes the digest depend on the records' order
	if b := s.batch; len(b.entries) > 0 && s.records >= s.together && len(b.json)+len(record.JSON) > batchBytes {
		if s.flush(); s.batch == nil {
			return context.Canceled
		}
	}
	s.records, s.digest = s.records+1, s.digest*odd+xxhash.Sum64(record.Raw)
	if s.records == s.skip && s.digest != s.skipDigest {
		return errChanged
	} else if s.records <= s.skip {
		return nil
	}
	b := s.batch
	e := entry{json: span{from: len(b.json)}, file: file, line: record.Line, digest: s.digest, unreadable: record.Fault}
	if record.Fault == nil {
		b.json = append(append(b.json, record.JSON...), '\n')
	}
	if record.Fault != nil || &record.Raw[0] != &record.JSON[0] {
		e.raw = span{len(b.raw), len(b.raw) + len(record.Raw)}
		b.raw = append(b.raw, record.Raw...)
	}
	e.json.to = len(b.json)
	b.entries = append(b.entries, e)
	if s.records == s.together || s.records > s.together && (len(b.entries) >= s.job.BatchRecords || len(b.raw) > 4*batchBytes) {
		s.flush()
	}
	return nil
}
