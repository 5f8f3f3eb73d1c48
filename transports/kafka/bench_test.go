package kafka

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/rig"
)

// pageViews returns keyed records of about 230 bytes, part common text and part random.
func pageViews(n int) (records []protocol.Record) {
	random, request := rand.New(rand.NewPCG(1, 2)), protocol.NewRequestID(time.Now(), 1, 1)
	for i := range n {
		r := record(fmt.Sprint("member-", random.IntN(100_000)), fmt.Sprintf(
			"%x https://shop.example.com/products/%d?ref=search Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/%d.0 %s %x",
			random.Uint64(), random.IntN(9999), 100+random.IntN(30), strings.Repeat("tag ", 20), random.Uint64()))
		r.ID = request.Child(i)
		records = append(records, r)
	}
	return records
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkRound measures this process's CPU time for Check, Plan and Send to a real broker.
func BenchmarkRound(b *testing.B) {
	cluster := rig.Kafka(b, rig.KafkaForLoad())
	cluster.CreateTopic(b, "bench", 12)
	for _, codec := range []string{"none", "", "snappy", "zstd"} {
		for _, n := range []int{1, 32, 4000} {
			b.Run(fmt.Sprintf("compression=%s/records=%d", cmp.Or(codec, "default"), n), func(b *testing.B) {
				c := connect(b, cluster.Brokers(), "bench", object{"compression": codec})
				round := &protocol.Round{Records: pageViews(n), Results: make([]protocol.Result, n)}
				c.deliver(round.Records)
				b.ReportAllocs()
				start := cpuTime(b)
				for b.Loop() {
					clear(round.Results)
					problems, checkErr := c.Check(c.ctx, c.topic, round.Records)
					planned, note, planErr := c.sink.Plan(c.ctx, round.Records)
					round.Note = note
					if err := cmp.Or(checkErr, planErr, c.sink.Send(c.ctx, round)); err != nil || planned < n || problems != nil {
						b.Fatal(err, planned, problems)
					}
				}
				b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N*n), "cpu-ns/record")
			})
		}
	}
}
