// Package upload sends files of records to a server, in order and once.
//
// One request is in flight at a time, while the next batch is being read. Each has an idempotency
// key made of the run's id and the number of its first record, and is noted in a checkpoint before
// it is sent. A run that resumes makes that request again, so the server tells whether it took it.
package upload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"headgate/api/client"
	"headgate/internal/recordfile"
	"headgate/protocol"
	"headgate/schemas/avro"
)

// DefaultBatchRecords bounds a request, as does batchBytes.
const DefaultBatchRecords = 20_000

// maxDroppedFields bounds [Result.DroppedFields].
const maxDroppedFields = 100

// ErrFaults is in the error of a run that stopped at faulty records.
var ErrFaults = errors.New("stopped at faulty records")

// Job says what to send, and how.
type Job struct {
	Server, Stream string
	Files          []string // "-" is Stdin
	Stdin          io.Reader
	Dialect        recordfile.Dialect
	Schema         func() (*avro.Schema, error) // for the cells of tables
	Send           client.SendOptions
	BatchRecords   int

	// Rejects, if set, is the file that takes each [Fault], so that the run can go on.
	Rejects string
	// Checkpoint replaces the default file, which is named for Server, Stream and Files.
	Checkpoint string
	// Resume goes on from the checkpoint, and Restart ignores it. Force resumes even when the server
	// no longer remembers the request that was in flight.
	Resume, Restart, Force bool
}

// Result counts a run's records, with those of the runs that it resumes.
type Result struct {
	Sent          int64    `json:"sent"`
	Rejected      int64    `json:"rejected"`
	DeadLetters   int64    `json:"dead_letters"`
	DroppedFields []string `json:"dropped_fields,omitempty"`
	// Resumable says that the run stopped part of the way, and left a checkpoint.
	Resumable bool `json:"resumable,omitempty"`
}

// Fault is a record that was not sent, and why. Its JSON form is a line of the rejects file.
type Fault struct {
	File   string             `json:"file"`
	Line   int64              `json:"line"`
	Errors []protocol.Problem `json:"errors"`
	Text   string             `json:"text"`
}

// Observer is told of a run's progress, on the goroutine that called [Run].
type Observer interface {
	// Advance follows each batch: the records sent, and the bytes read out of size, which is 0 if
	// it is not known.
	Advance(sent, read, size int64)
	Fault(Fault)
	Note(text string)
}

type run struct {
	Job
	client   *client.Client
	observer Observer
	state    *checkpoint
	rejects  *rejects
	most     int // records in the next request, after the server found many faults or too many bytes
	spare    []byte
}

// Run sends a job's records. The result is valid with an error too.
func Run(ctx context.Context, c *client.Client, job Job, observer Observer) (Result, error) {
	size, err := measure(job.Files, job.Rejects, job.Checkpoint)
	if err != nil {
		return Result{}, err
	}
	r := &run{Job: job, client: c, observer: observer, most: job.BatchRecords}
	if job.Rejects != "" {
		r.Send.OnInvalid = new(protocol.Reject) // whatever the server's default is
	}
	if r.state, err = openCheckpoint(&job, observer); err != nil {
		return Result{}, err
	}
	if r.rejects, err = openRejects(job.Rejects, r.state); err != nil {
		return Result{}, err
	}
	err = errors.Join(r.sendAll(ctx, size), r.rejects.close())
	r.state.Finished = err == nil
	err = errors.Join(err, r.state.save(true))
	result := r.state.Result
	result.Resumable = r.state.partWay() && r.state.path != ""
	return result, err
}

func (r *run) sendAll(ctx context.Context, size int64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	source := startSource(ctx, &r.Job, r.state, size == 0)
	for {
		var b *batch
		select {
		case b = <-source.full:
		case <-ctx.Done():
			return ctx.Err()
		}
		for _, note := range b.notes {
			r.observer.Note(note)
		}
		// Unless faults are put up with, a file that fits one batch is sent whole or not at all.
		for rest := b.entries; len(rest) > 0 && (b.err == nil || r.tolerant()); {
			n, err := r.sendSome(ctx, b, rest[:min(len(rest), max(r.most, r.state.inFlight()))])
			if err != nil {
				return err
			}
			rest = rest[n:]
		}
		if b.last {
			return b.err
		}
		r.observer.Advance(r.state.Sent, b.read, size)
		source.empty <- b
	}
}

func (r *run) tolerant() bool { return r.Rejects != "" || r.Send.DryRun }

// sendSome settles the first n of entries, each as sent or as faulty.
func (r *run) sendSome(ctx context.Context, b *batch, entries []entry) (n int, err error) {
	r.state.restoreFaults(entries)
	for {
		body, included := r.body(b, entries)
		if len(included) < len(entries) && !r.tolerant() {
			return 0, r.stopAtFaults(b, entries)
		}
		report := &protocol.Report{}
		if len(included) > 0 {
			report, err = r.request(ctx, entries, body)
		}
		switch answer, _ := errors.AsType[*client.Error](err); {
		case len(included) == 0, err == nil, report != nil && report.Outcome == protocol.Partial:
			r.most = min(2*r.most, r.BatchRecords)
			return len(entries), r.settle(b, entries, included, report)
		case answer == nil:
			return 0, err
		case answer.Status == http.StatusRequestEntityTooLarge && len(included) > 1:
			entries = entries[:included[len(included)/2]]
			r.most = len(entries)
		case answer.Status == http.StatusRequestEntityTooLarge && len(answer.Problems) > 0:
			entries[included[0]].refused = answer.Problems
		case answer.Status == http.StatusUnprocessableEntity:
			last := blame(entries, included, answer.Problems)
			if last < 0 {
				return 0, err
			}
			if len(answer.Problems) >= protocol.MaxProblems {
				// The list was cut short. Smaller requests keep the whole in linear time.
				entries = entries[:last+1]
				r.most = len(entries)
			}
		default:
			return 0, err
		}
	}
}

// body returns the records of entries that have no fault, and their indexes.
func (r *run) body(b *batch, entries []entry) (body []byte, included []int) {
	included = make([]int, 0, len(entries))
	for i := range entries {
		if !entries[i].faulty() {
			included = append(included, i)
		}
	}
	if len(included) == len(entries) {
		return b.json[entries[0].json.from:entries[len(entries)-1].json.to], included
	}
	r.spare = r.spare[:0]
	for _, i := range included {
		r.spare = append(r.spare, entries[i].json.of(b.json)...)
	}
	return r.spare, included
}

func (r *run) request(ctx context.Context, entries []entry, body []byte) (*protocol.Report, error) {
	earlier := r.state.InFlight
	if err := r.state.begin(entries); err != nil {
		return nil, err
	}
	options := r.Send
	options.IdempotencyKey = fmt.Sprintf("send-%s-%d", r.state.Run, r.state.Done)
	report, err := r.client.Send(ctx, r.Stream, body, options)
	if err != nil && !errors.Is(err, client.ErrUnknown) {
		r.state.InFlight = earlier // this attempt wrote nothing, which says nothing of an earlier run's
	}
	if err != nil && protocol.AsProblem(err, "").Code == protocol.CodeIdempotencyConflict {
		return nil, errors.New("the server took the batch that was in flight, but the input or the options have changed there since; put them back to resume")
	}
	return report, err
}

// blame gives each problem to its entry, and returns the last such entry, or -1.
func blame(entries []entry, included []int, problems []protocol.Problem) (last int) {
	last = -1
	for _, p := range problems {
		if p.Record != nil && *p.Record >= 0 && *p.Record < len(included) {
			i := included[*p.Record]
			p.Record, last = nil, max(last, i)
			entries[i].refused = append(entries[i].refused, p)
		}
	}
	return last
}

func (r *run) stopAtFaults(b *batch, entries []entry) error {
	shown := 0
	for i := 0; i < len(entries) && shown < protocol.MaxProblems; i++ {
		if entries[i].faulty() {
			r.observer.Fault(b.fault(&entries[i]))
			shown++
		}
	}
	if r.state.Done == 0 {
		return fmt.Errorf("%w; nothing was sent", ErrFaults)
	}
	return fmt.Errorf("%w; nothing was sent from %s:%d on", ErrFaults, entries[0].file, entries[0].line)
}

// settle records that the server has taken the included entries.
func (r *run) settle(b *batch, entries []entry, included []int, report *protocol.Report) error {
	var dead int
	if report.Outcome == protocol.Partial {
		blame(entries, included, report.Errors)
		for _, i := range included {
			if entries[i].faulty() {
				dead++
			}
		}
		dead = max(dead, report.Skipped, 1)
	}
	for i := range entries {
		if entries[i].faulty() {
			fault := b.fault(&entries[i])
			r.observer.Fault(fault)
			r.rejects.add(fault)
		}
	}
	size, err := r.rejects.flush()
	if err != nil {
		return err
	}
	s := r.state
	s.Done, s.Digest, s.RejectsSize, s.InFlight = s.Done+int64(len(entries)), entries[len(entries)-1].digest, size, nil
	s.Sent += int64(len(included) - dead)
	if s.Rejected += int64(len(entries) - len(included)); r.Send.DryRun {
		s.Rejected += int64(dead)
	} else {
		s.DeadLetters += int64(dead)
	}
	for _, field := range report.DroppedFields {
		if len(s.DroppedFields) < maxDroppedFields && !slices.Contains(s.DroppedFields, field) {
			s.DroppedFields = append(s.DroppedFields, field)
		}
	}
	return nil
}
