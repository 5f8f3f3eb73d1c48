//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/IBM/sarama"

	"headgate/tests/rig"
)

// sourceRate is the bytes of a source for each second of a round: about what Bento reads.
const sourceRate = 60e6

// sourceFile returns a file of JSON lines, which it makes once, and their number.
func (t *trial) sourceFile() (path string, records int, err error) {
	size := cmp.Or(t.fileBytes, int64(sourceRate*t.length.Seconds()))
	path = filepath.Join(t.dir, fmt.Sprintf("%s-%d.jsonl", t.shape.name, size))
	if records = t.sources[path]; records > 0 {
		return path, records, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return "", 0, err
	}
	w, next := bufio.NewWriterSize(file, 1<<20), t.shape.records()
	for ; size > 0 && err == nil; records++ {
		var n int
		n, err = w.Write(append(next(), '\n'))
		size -= int64(n)
	}
	if err = errors.Join(err, w.Flush(), file.Sync(), file.Close()); err == nil {
		t.sources[path] = records
	}
	return path, records, err
}

// sourceTopic returns a topic of the source file's lines, which it fills once, and their number.
func (t *trial) sourceTopic(ctx context.Context) (topic string, records int, err error) {
	topic = "source"
	if records = t.sources[topic]; records > 0 {
		return topic, records, nil
	}
	path, records, err := t.sourceFile()
	if err != nil {
		return "", 0, err
	}
	text, err := os.ReadFile(path)
	if err := errors.Join(err, t.kafka.create(ctx, partitions, topic)); err != nil {
		return "", 0, err
	}
	config := *t.kafka.config
	config.Producer.Return.Successes, config.Producer.Compression, config.Producer.Flush.MaxMessages = true, sarama.CompressionLZ4, 1500
	config.Producer.Flush.Messages, config.Producer.Flush.Frequency = 1500, warmUp
	producer, err := sarama.NewSyncProducer([]string{t.kafka.addr}, &config)
	if err != nil {
		return "", 0, err
	}
	var messages []*sarama.ProducerMessage
	for line := range bytes.Lines(text) {
		messages = append(messages, &sarama.ProducerMessage{Topic: topic, Value: sarama.ByteEncoder(bytes.TrimSpace(line))})
	}
	if err = errors.Join(producer.SendMessages(messages), producer.Close()); err == nil {
		t.sources[topic] = records
	}
	return topic, records, err
}

func (t *trial) fromFile(ctx context.Context) (sample, error) {
	path, records, err := t.sourceFile()
	if err != nil {
		return sample{}, err
	}
	return t.pull(ctx, ends{File: path}, records)
}

func (t *trial) fromTopic(ctx context.Context) (sample, error) {
	topic, records, err := t.sourceTopic(ctx)
	if err != nil {
		return sample{}, err
	}
	return t.pull(ctx, ends{Topic: topic}, records)
}

// pull measures a server from its start until Kafka has all of its source.
func (t *trial) pull(ctx context.Context, source ends, records int) (sample, error) {
	count, err := t.topics(ctx)
	if err != nil {
		return sample{}, err
	}
	s, err := t.start(ctx, source)
	if err != nil {
		return sample{}, err
	}
	return measureOnce(s, func() (int, error) { return records, arrive(ctx, s, count, int64(records), true) })
}

// upsert measures requests that write to PostgreSQL. The load cycles through its keys, so after
// the warm-up most rows replace others.
func (t *trial) upsert(ctx context.Context) (sample, error) {
	if t.postgres == nil {
		postgres, err := rig.StartPostgres(ctx)
		if err != nil {
			return sample{}, err
		}
		t.postgres = postgres
		t.bench.atEnd(func() { _ = postgres.Close() })
	}
	url, db, err := t.postgres.Connect("postgres")
	if err != nil {
		return sample{}, err
	}
	defer db.Close()
	// The serial column takes a number for each upsert, whether it inserts or updates.
	table := t.streams[0]
	if _, err := db.ExecContext(ctx, "CREATE TABLE "+table+` (n bigserial, event_id text, member_id bigint PRIMARY KEY,
		ts bigint, url text, referrer text, device text, duration_ms integer, score double precision, logged_in boolean,
		tags jsonb, props jsonb, geo jsonb) WITH (autovacuum_enabled = false)`); err != nil {
		return sample{}, err
	}
	s, err := t.start(ctx, ends{Database: url})
	if err != nil {
		return sample{}, err
	}
	return t.apply(ctx, s, func() (n int64, err error) {
		err = db.QueryRowContext(ctx, "SELECT last_value * is_called::int FROM "+table+"_n_seq").Scan(&n)
		return n, err
	})
}
