package http_test

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/rig"
	transport "headgate/transports/http"
	"headgate/transports/transporttest"
)

func TestEachRecordIsOneLine(t *testing.T) {
	got := make(chan string, 1)
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got <- fmt.Sprintln(r.Header.Get("Content-Type"), r.Header.Get("Authorization"), r.Header.Get("Headgate-Destination")) + string(body)
	})
	batch := records("{\r\n\"a\": 1}", "", "a\nb", "\xff")
	batch[0].Meta = []protocol.Header{{Name: "h", Value: "request's"}}
	batch[0].Key, batch[0].Time, batch[0].Headers = []byte("k"), 5, []protocol.Header{{Name: "h", Value: "own"}}
	batch[1].Op, batch[1].Key, batch[1].Value = protocol.Delete, []byte{0xff}, nil
	batch[2].Origin, batch[3].Origin = &protocol.Origin{Format: protocol.Text}, &protocol.Origin{Format: protocol.Binary}
	_, err := transporttest.Deliver(t.Context(), open(t, `{"url": %q, "headers": {"authorization": "Bearer x"}}`, url).Open("d"), batch)
	require.NoError(t, err)
	require.Equal(t, `application/x-ndjson Bearer x d
{"id":"0","stream":"orders","op":"add","timestamp":5,"key":"k","headers":{"h":"own"},"value":{  "a": 1}}
{"id":"0","stream":"orders","op":"delete","timestamp":0,"key_base64":"/w==","headers":{"h":"request's"},"value":null}
{"id":"0","stream":"","op":"add","timestamp":0,"key":null,"headers":{},"value":"a\nb"}
{"id":"0","stream":"","op":"add","timestamp":0,"key":null,"headers":{},"value_base64":"/w=="}
`, strings.ReplaceAll(<-got, protocol.ID{}.String(), "0"))
}

func TestTheStatusDecidesTheFate(t *testing.T) {
	for status, fate := range map[int]protocol.Fate{
		204: protocol.Written, 422: protocol.Suspect, 400: protocol.Unwritten, 401: protocol.Unwritten, 413: protocol.Poison,
		429: protocol.Unwritten, 503: protocol.Unwritten, 500: protocol.Undecided, 504: protocol.Undecided, 307: protocol.Undecided,
	} {
		var calls atomic.Int32
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.Header().Set("Location", "/elsewhere")
			w.Header().Set("Retry-After", "7")
			http.Error(w, "echoed payload", status)
		})
		sink := open(t, `{"url": %q}`, url+"/s3cret").Open("d")
		round := plan(t, sink, records("1"))
		err := sink.Send(t.Context(), round)
		require.Equal(t, fate, round.Results[0].Fate, status)
		require.EqualValues(t, 1, calls.Load(), "no redirect is followed")
		if fate == protocol.Written || fate == protocol.Suspect || fate == protocol.Poison {
			require.NoError(t, err)
			continue
		}
		var retry *protocol.RetryAfterError
		require.ErrorAs(t, err, &retry)
		require.Equal(t, 7*time.Second, retry.Wait)
		require.ErrorContains(t, err, "answered "+strconv.Itoa(status))
		require.NotRegexp(t, "s3cret|payload", err.Error())
	}
}

func TestARoundThatMayHaveArrivedStaysUndecided(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // so that the time runs out only once the request has arrived
		var answers atomic.Bool
		server := httptest.NewTestServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, _ = io.Copy(io.Discard, r.Body); !answers.Load() {
				<-r.Context().Done()
			}
			w.WriteHeader(http.StatusServiceUnavailable)
		}))
		made := open(t, `{"url": "http://service.invalid", "timeout": "300ms"}`)
		transport.UseNetwork(made, server.Client())
		sink := made.Open("d")
		round := plan(t, sink, records("1"))
		require.ErrorContains(t, sink.Send(t.Context(), round), "no answer within 300ms")
		answers.Store(true)
		require.ErrorContains(t, sink.Send(t.Context(), round), "answered 503")
		require.Equal(t, protocol.Undecided, round.Results[0].Fate)
	})
}

func TestARoundThatTheClientRepeatsByItselfStaysUndecided(t *testing.T) {
	var calls atomic.Int32
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch _, _ = io.Copy(io.Discard, r.Body); calls.Add(1) {
		case 1: // leaves a connection to be used again
		case 2:
			panic(http.ErrAbortHandler)
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	sink := open(t, `{"url": %q}`, url).Open("d")
	require.NoError(t, sink.Send(t.Context(), plan(t, sink, records("1"))))
	round := plan(t, sink, records("2"))
	require.Error(t, sink.Send(t.Context(), round))
	require.Equal(t, protocol.Undecided, round.Results[0].Fate)
}

func TestARecordThatIsTooLargeAloneHoldsUpNoOther(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); bytes.Contains(body, []byte("huge")) {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
	})
	sink := open(t, `{"url": %q}`, url).Open("d")
	results, err := transporttest.Deliver(t.Context(), sink, records("1", `"huge"`, "3"))
	require.NoError(t, err)
	require.ErrorContains(t, results[1].Err, "answered 413")
	require.Equal(t, protocol.Written, results[2].Fate)
	require.Len(t, plan(t, sink, records("4", "5", "6")).Records, 3, "batches are whole again")
}

func TestBatchesShrinkUntilTheyFit(t *testing.T) {
	var lines atomic.Int64
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if n := bytes.Count(body, []byte("\n")); n > 2 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		} else {
			lines.Add(int64(n))
		}
	})
	_, err := transporttest.Deliver(t.Context(), open(t, `{"url": %q}`, url).Open("d"), records(strings.Fields("1 2 3 4 5 6 7 8 9")...))
	require.NoError(t, err)
	require.EqualValues(t, 9, lines.Load())
}

func TestTheValidatorsVerdict(t *testing.T) {
	for body, want := range map[string][]string{
		`{"errors": [{"record": 1, "path": "a", "message": "too low"}]}`: {"11 a too low", "13 a too low"},
		`{"errors": [{"record": 2, "message": "no"}]}`:                   {"10  no", "11  no", "12  no", "13  no"},
		`no`: {"10  422: no", "11  422: no", "12  422: no", "13  422: no"},
	} {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, http.StatusUnprocessableEntity) })
		problems, err := open(t, `{"url": %q, "validate_url": %[1]q, "max_records": 2}`, url).Check(t.Context(), "d", records("1", "2", "3", "4"))
		require.NoError(t, err)
		var got []string
		for _, p := range problems {
			got = append(got, fmt.Sprint(*p.Record, " ", p.Path, " ", strings.TrimPrefix(p.Message, url[len("http://"):]+" answered ")))
		}
		require.Equal(t, want, got)
	}

	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	made := open(t, `{"url": %q, "validate_url": %[1]q}`, url)
	_, err := made.Check(t.Context(), "d", records("1"))
	require.ErrorContains(t, err, "401", "a validator that is broken blames no record")
	require.ErrorContains(t, errors.Join(made.(protocol.Prober).Probe(t.Context(), nil)...), "401")
}

func TestTLS(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	sink := open(t, `{"url": %q}`, server.URL+"?s3cret").Open("d")
	round := plan(t, sink, records("1"))
	err := sink.Send(t.Context(), round)
	require.ErrorContains(t, err, "certificate")
	require.NotContains(t, err.Error(), "s3cret")
	require.Equal(t, protocol.Unwritten, round.Results[0].Fate)

	file := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	sink = open(t, `{"url": %q, "tls": {"ca_file": %q}}`, server.URL, file).Open("d")
	require.NoError(t, sink.Send(t.Context(), plan(t, sink, records("1"))))
}

func TestBadOptionsAreReportedTogether(t *testing.T) {
	_, err := transport.New(protocol.Env{}, protocol.Options(`{"url": "s3cret", "headers": {"a": "s3cret\n"}, "max_records": 0}`))
	for _, want := range []string{"url: must be a URL", "headers.a: ", "max_records: "} {
		require.ErrorContains(t, err, want)
	}
	require.NotContains(t, err.Error(), "s3cret")
}

func TestThePythonExample(t *testing.T) {
	port, script := strconv.Itoa(rig.FreePort(t)), filepath.Join(rig.Root(t), "examples", "webhook", "service.py")
	service := rig.Start(t, exec.CommandContext(t.Context(), rig.Tool(t, "python3"), script, port))
	made := open(t, `{"url": "http://127.0.0.1:%s/records", "validate_url": "http://127.0.0.1:%[1]s/validate"}`, port)
	require.NoError(t, service.Await(t.Context(), func() error { return errors.Join(made.(protocol.Prober).Probe(t.Context(), nil)...) }))

	batch := records(`{"total": 9.5}`, `{"total": 0}`, `{"total": 2}`)
	problems, err := made.Check(t.Context(), "orders", batch)
	require.NoError(t, err)
	require.Equal(t, []protocol.Problem{{Record: new(11), Path: "total", Code: "refused_by_validator", Message: "must be more than 0"}}, problems)
	require.NotContains(t, service.Log(), "add None")

	results, err := transporttest.Deliver(t.Context(), made.Open("orders"), batch)
	require.NoError(t, err)
	require.ErrorContains(t, results[1].Err, "must be more than 0")
	require.Regexp(t, `(?s)add None {"total": 9.5}.*add None {"total": 2}`, service.Log())
	require.NotContains(t, service.Log(), `{"total": 0}`)
}
