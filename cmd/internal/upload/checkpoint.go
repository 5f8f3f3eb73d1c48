package upload

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"headgate/protocol"
)

// keyLife is how long a server remembers an idempotency key, less a margin.
const keyLife = 23*time.Hour + 30*time.Minute

// checkpoint is how far a run has come. Its file is replaced before each request.
//
// Most saves are not synced. One that a power cut loses makes the next run repeat requests, under
// the keys that they had. The saves that a repeat could not do without are synced.
type checkpoint struct {
	Result
	Run         string   `json:"run"`
	Done        int64    `json:"done"`   // records settled, as sent or as faulty
	Digest      uint64   `json:"digest"` // of those records
	InFlight    *request `json:"in_flight,omitempty"`
	Rejects     string   `json:"rejects,omitempty"`
	RejectsSize int64    `json:"rejects_size,omitempty"`
	Finished    bool     `json:"finished,omitempty"`

	path string // empty if nothing is saved
}

// request is one that the server may have taken: the records after Done, but for the faulty.
type request struct {
	At      time.Time                  `json:"at"`
	Records int                        `json:"records"`
	Refused map[int][]protocol.Problem `json:"refused,omitempty"`
}

func openCheckpoint(job *Job, observer Observer) (*checkpoint, error) {
	fresh := &checkpoint{Run: rand.Text(), path: job.Checkpoint}
	if job.Send.DryRun {
		return &checkpoint{}, nil
	}
	var err error
	if fresh.path == "" {
		if fresh.path, err = defaultPath(job); err != nil && !job.Resume {
			observer.Note(fmt.Sprintf("this send cannot be resumed without --checkpoint: %v", err))
			return fresh, nil
		} else if err != nil {
			return nil, err
		}
	}
	saved, err := loadCheckpoint(fresh.path)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case job.Resume && missing:
		return nil, errors.New("there is nothing to resume: no send of these files to this stream and URL has left a checkpoint; run without --resume to send everything")
	case err != nil && !missing && (job.Checkpoint != "" || !job.Restart):
		return nil, err
	case job.Resume && saved.InFlight != nil && time.Since(saved.InFlight.At) > keyLife && !job.Force:
		return nil, fmt.Errorf("the server has forgotten whether it took the last %d records; --force resumes, and may write those twice", saved.InFlight.Records)
	case job.Resume:
		saved.Finished = false // the files may have grown
		return saved, nil
	case err == nil && saved.partWay() && !job.Restart && !slices.Contains(job.Files, stdin):
		return nil, fmt.Errorf("the same send stopped part of the way, after %d records; add --resume to go on, or --restart to send everything again", saved.Done)
	}
	return fresh, fresh.save(true)
}

func defaultPath(job *Job) (string, error) {
	parts := []string{job.Server, job.Stream}
	for _, name := range job.Files {
		path, err := filepath.Abs(name)
		if err != nil {
			return "", err
		}
		parts = append(parts, path)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "headgate", "send")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return filepath.Join(dir, protocol.DeriveID(parts...).String()+".json"), nil
}

func loadCheckpoint(path string) (*checkpoint, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	c := &checkpoint{path: path}
	if json.Unmarshal(text, c) != nil || c.Run == "" {
		return nil, fmt.Errorf("%s is not a checkpoint; remove it to send everything", path)
	}
	return c, nil
}

// partWay reports whether some records may have been sent, and others not.
func (c *checkpoint) partWay() bool { return !c.Finished && (c.Done > 0 || c.InFlight != nil) }

func (c *checkpoint) inFlight() int {
	if c.InFlight == nil {
		return 0
	}
	return c.InFlight.Records
}

// restoreFaults leaves out of entries what the request in flight left out.
func (c *checkpoint) restoreFaults(entries []entry) {
	for i := range min(len(entries), c.inFlight()) {
		entries[i].refused = c.InFlight.Refused[i]
	}
}

// begin notes a request that is about to be sent.
func (c *checkpoint) begin(entries []entry) error {
	r := &request{At: time.Now(), Records: len(entries), Refused: map[int][]protocol.Problem{}}
	if c.InFlight != nil {
		r.At = c.InFlight.At
	}
	for i := range entries {
		if entries[i].refused != nil {
			r.Refused[i] = entries[i].refused
		}
	}
	c.InFlight = r
	return c.save(len(r.Refused) > 0)
}

func (c *checkpoint) save(sync bool) error {
	if c.path == "" {
		return nil
	}
	file, err := os.CreateTemp(filepath.Dir(c.path), filepath.Base(c.path)+".*")
	if err != nil {
		return fmt.Errorf("saving the checkpoint: %w", err)
	}
	if err = json.NewEncoder(file).Encode(c); err == nil && sync {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), c.path)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("saving the checkpoint: %w", err), os.Remove(file.Name()))
	}
	return nil
}
