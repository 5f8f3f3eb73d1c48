//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"time"

	"headgate/protocol"
	"headgate/schemas"
)

// get returns the body of a 200.
func get(ctx context.Context, url string) (io.ReadCloser, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("GET %s: %s", url, reply.Status), reply.Body.Close())
	}
	return reply.Body, nil
}

// delivered returns how many records Headgate says that its transports have stored.
func delivered(ctx context.Context, s *server) (total int64, err error) {
	body, err := get(ctx, s.url()+"/v1/transports")
	if err != nil {
		return 0, err
	}
	defer body.Close()
	var destinations []protocol.DestinationStatus
	err = json.NewDecoder(body).Decode(&destinations)
	for _, d := range destinations {
		total += d.Delivered
	}
	return total, err
}

// send measures the command that uploads a file.
func (t *trial) send(ctx context.Context) (sample, error) {
	path, records, err := t.sourceFile()
	if err != nil {
		return sample{}, err
	}
	s, count, err := t.serve(ctx)
	if err != nil {
		return sample{}, err
	}
	return measureOnce(s, func() (int, error) {
		cmd := exec.CommandContext(ctx, t.headgate, "send", "--url", s.url(), "--checkpoint", "checkpoint", t.streams[0], path)
		cmd.Dir = t.home
		if text, err := cmd.CombinedOutput(); err != nil {
			return 0, fmt.Errorf("headgate send: %w\n%s", err, text)
		}
		return records, arrive(ctx, s, count, int64(records), true)
	})
}

// lineCounter counts the lines written to it.
type lineCounter int64

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, []byte("\n")))
	return len(p), nil
}

// read fills a stream, and measures one request for all of it.
func (t *trial) read(ctx context.Context) (sample, error) {
	s, count, err := t.serve(ctx)
	if err != nil {
		return sample{}, err
	}
	t.length /= 4
	if _, err := t.apply(ctx, s, count); err != nil {
		return sample{}, err
	}
	stored, err := count()
	if err != nil {
		return sample{}, err
	}
	return measureOnce(s, func() (int, error) {
		body, err := get(ctx, s.url()+"/v1/streams/"+t.streams[0]+"/records")
		if err != nil {
			return 0, err
		}
		defer body.Close()
		var got lineCounter
		if _, err = io.Copy(&got, body); err == nil && int64(got) != stored {
			err = fmt.Errorf("read %d records of %d", got, stored)
		}
		return int(got), err
	})
}

// watch measures requests while clients follow the live feed of them.
func (t *trial) watch(ctx context.Context) (sample, error) {
	s, count, err := t.serve(ctx)
	if err != nil {
		return sample{}, err
	}
	const watchers = 4
	ended := make(chan error, watchers)
	for range watchers {
		feed, err := get(ctx, s.url()+"/v1/watch")
		if err != nil {
			return sample{}, err
		}
		go func() {
			_, err := io.Copy(io.Discard, feed)
			ended <- errors.Join(errors.New("a feed ended early"), err, feed.Close())
		}()
	}
	result, err := t.apply(ctx, s, count)
	if len(ended) > 0 {
		err = <-ended
	}
	return result, err
}

// lookUp measures the two calls that clients of a schema registry make most. Each counts as a record.
func (t *trial) lookUp(ctx context.Context) (sample, error) {
	s, count, err := t.serve(ctx)
	if err != nil {
		return sample{}, err
	}
	byID, idErr := newRequest(http.MethodGet, s.url()+"/registry/schemas/ids/1", nil, nil)
	latest, err := newRequest(http.MethodGet, s.url()+"/registry/subjects/"+t.streams[0]+"-value/versions/latest", nil, nil)
	if err := errors.Join(idErr, err); err != nil {
		return sample{}, err
	}
	return t.drain(ctx, s, []request{byID, latest}, count)
}

// convert measures the converter that this command was built with, in this process.
func (t *trial) convert(ctx context.Context) (sample, error) {
	registry, err := schemas.NewRemoteRegistry(schemas.RemoteConfig{URL: t.registry.url() + "/registry"}, slog.Default())
	if err != nil {
		return sample{}, err
	}
	defer registry.Close()
	converter, err := registry.Converter(ctx, schemas.Conversion{Format: protocol.Avro, Stream: t.shape.name})
	if err != nil {
		return sample{}, err
	}
	defer converter.Release()
	events, next := make([]protocol.Event, t.batch), t.shape.records()
	for i := range events {
		events[i].Data = next()
	}
	buf, records := make([]byte, 0, 1<<16), 0
	var record protocol.Record
	before, beforeErr := cpuTime(os.Getpid())
	start := time.Now()
	for ; time.Since(start) < t.length/4; records += len(events) {
		for i := range events {
			if _, problems, err := converter.Convert(ctx, buf, &events[i], &record); err != nil || problems != nil {
				return sample{}, errors.Join(fmt.Errorf("a record was refused: %v", problems), err)
			}
		}
	}
	after, err := cpuTime(os.Getpid())
	return speeds(records, time.Since(start), after-before), errors.Join(beforeErr, err)
}
