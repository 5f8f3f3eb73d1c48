package upload

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
)

// rejects is the file of faulty records. A nil one keeps nothing.
type rejects struct {
	file    *os.File
	size    int64
	pending bytes.Buffer
}

// openRejects empties the file, or cuts it back to where the checkpoint has it, so that a resumed
// run writes no fault twice.
func openRejects(path string, state *checkpoint) (r *rejects, err error) {
	if path == "" {
		state.Rejects = ""
		return nil, nil
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	r = &rejects{}
	if r.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return nil, err
	}
	info, err := r.file.Stat()
	if err == nil && info.Mode().IsRegular() {
		if path == state.Rejects {
			r.size = min(info.Size(), state.RejectsSize)
		}
		err = r.file.Truncate(r.size)
	}
	if err != nil {
		_ = r.file.Close() // nothing was written
		return nil, err
	}
	state.Rejects, state.RejectsSize = path, r.size
	return r, nil
}

func (r *rejects) add(fault Fault) {
	if r != nil {
		encoder := json.NewEncoder(&r.pending)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(fault) // a Fault has a JSON form, and a buffer takes every write
	}
}

// flush writes the faults added, and returns the file's size.
func (r *rejects) flush() (int64, error) {
	if r == nil {
		return 0, nil
	}
	n, err := r.pending.WriteTo(r.file)
	r.size += n
	return r.size, err
}

func (r *rejects) close() error {
	if r == nil {
		return nil
	}
	return r.file.Close()
}
