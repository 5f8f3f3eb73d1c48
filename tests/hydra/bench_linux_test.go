package hydra

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"
)

// BenchmarkSending reports the CPU time for each record, of the server and its clients together.
func BenchmarkSending(b *testing.B) {
	const connections = 32
	record := `{"id":1,"name":"` + strings.Repeat("a", 400) + `","nick":"ann"}`
	for _, c := range []struct{ name, head, body string }{
		{"v1", "/v1/ingest/people HTTP/1.1", record},
		{"ingest", "/ingest HTTP/1.1\r\nhydra-kafka-topic: people", record},
		{"v1 with a key", "/v1/ingest/people HTTP/1.1\r\nHeadgate-Key-Path: id", record},
		{"v2", "/v2/topics/people/records HTTP/1.1", `{"key":{"id":1},"value":` + record + `}`},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := serve(b, "")
			s.createTopic(b, "people", "Event")
			request := fmt.Appendf(nil, "POST %s\r\nHost: localhost\r\n%s\r\nContent-Length: %d\r\n\r\n%s", c.head, asJSON, len(c.body), c.body)
			defer measureCPU(b)()
			var senders sync.WaitGroup
			for n := range connections {
				senders.Go(func() {
					if err := repeat(b, strings.TrimPrefix(s.URL(), "http://"), request, (b.N+n)/connections); err != nil {
						b.Error(err)
					}
				})
			}
			senders.Wait()
		})
	}
	b.Run("one WebSocket", func(b *testing.B) {
		ws := serve(b, "").dial(b, "")
		ws.say("-c SET hydra-kafka-topic=people", notice(200, "OK…"))
		defer measureCPU(b)()
		go func() {
			for n := 0; n < b.N && ws.Write(ws.ctx, websocket.MessageText, []byte(record)) == nil; n++ {
			}
		}()
		for range b.N {
			if _, reply, err := ws.Read(ws.ctx); err != nil || !strings.Contains(string(reply), `"code":200`) {
				b.Fatal(err, string(reply))
			}
		}
	})
}

func repeat(b *testing.B, addr string, request []byte, times int) error {
	conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	replies := bufio.NewReader(conn)
	for range times {
		if _, err := conn.Write(request); err != nil {
			return err
		}
		response, err := http.ReadResponse(replies, nil)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, response.Body)
		if response.Body.Close(); err != nil {
			return err
		} else if response.StatusCode != http.StatusOK {
			return fmt.Errorf("the reply is %s", response.Status)
		}
	}
	return nil
}

func measureCPU(b *testing.B) (stop func()) {
	used := func() int64 {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	b.ResetTimer()
	before := used()
	return func() {
		b.StopTimer()
		b.ReportMetric(float64(used()-before)/float64(b.N), "cpu-ns/op")
	}
}
