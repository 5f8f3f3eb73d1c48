package local

import (
	"context"
	"time"

	"headgate/internal/store"
	"headgate/internal/wire"
)

func (t *Transport) keepTrimming(ctx context.Context) {
	tick := time.NewTicker(10 * time.Second)
	defer tick.Stop()
	for {
		select {
		case now := <-tick.C:
			if err := t.trim(now); err != nil {
				t.env.Logger.Error("cannot apply the retention of local streams", "error", err)
			}
		case <-ctx.Done():
			return
		}
	}
}

// trim removes the chunks that are past the retention. Then, while the streams are over their
// size, it cuts the largest: a busy stream does not push out a quiet one.
func (t *Transport) trim(now time.Time) error {
	names, _ := t.Destinations(context.Background())
	for _, name := range names {
		if _, err := t.cut(name, now.Add(-t.options.Retention), 0); err != nil {
			return err
		}
	}
	for {
		name, size, excess := t.largest()
		if excess <= 0 {
			return nil
		}
		freed, err := t.cut(name, time.Time{}, min(excess, size/8+1))
		if err != nil || freed == 0 {
			return err
		}
		t.env.Logger.Warn("local.max_bytes is reached: the oldest records of the largest stream are removed", "stream", name, "bytes", freed)
	}
}

func (t *Transport) largest() (name string, size, excess int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	excess = -t.options.MaxBytes
	for other, s := range t.streams {
		if excess += s.bytes; s.bytes > size {
			name, size = other, s.bytes
		}
	}
	return name, size, excess
}

// cut removes a stream's first chunks: those written before a time, and at least so many bytes.
func (t *Transport) cut(name string, before time.Time, least int64) (freed int64, err error) {
	prefix := chunkPrefix(name)
	var end []byte
	err = t.store.Scan(prefix, chunkKey(name, t.end(name)), func(key, value []byte) bool {
		if freed >= least && !time.UnixMilli(wire.NewReader(value).Int()).Before(before) {
			return false
		}
		freed += int64(len(value))
		end = append(append(end[:0], key...), 0)
		return true
	})
	if err != nil || freed == 0 {
		return 0, err
	}
	t.store.Write(func(w store.Batch) {
		t.mu.Lock()
		defer t.mu.Unlock()
		s := t.streams[name]
		s.bytes -= freed
		w.DeleteRange(prefix, end)
		s.write(w, name)
	})
	return freed, nil
}
