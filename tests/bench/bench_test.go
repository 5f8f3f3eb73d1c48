//go:build linux

package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestChooseAddsThePacer(t *testing.T) {
	chosen, err := choose(scenarios(), "paced-single,huge-file")
	require.NoError(t, err)
	var names []string
	for _, s := range chosen {
		names = append(names, s.name)
	}
	require.Equal(t, []string{"single", "paced-single", "huge-file"}, names)

	_, err = choose(scenarios(), "single,quick")
	require.ErrorContains(t, err, `"quick"`)
}

// A target whose other figure is not measured has no row, so a wrong name would hide it.
func TestEveryTargetOfADefaultRunIsJudged(t *testing.T) {
	chosen, err := choose(scenarios(), "default")
	require.NoError(t, err)
	r, b := results{}, bench{options: options{bento: "bento"}}
	for _, s := range chosen {
		for _, side := range b.sides(s, 1) {
			r.add(s.name, side, sample{1, 1, 1, 1, 1})
		}
		if s.inTurns {
			r.add(s.name, native, sample{1, 1, 1, 1, 1})
		}
	}
	for _, s := range chosen {
		for _, target := range s.targets {
			_, ok := r.judge(s.name, target)
			require.True(t, ok, s.name)
		}
	}
}

func TestVerdictsComeFromMedians(t *testing.T) {
	s := &scenario{name: "a", targets: []target{timesBento(perCPU, 2), timesBento(p99, 1), smallMemory}}
	s.fillIn()
	r := results{}
	for _, speed := range []float64{9000, 150, 100} {
		r.add("a", headgate, sample{perCPU: speed, p99: 0.001, memory: 200e6, refused: 1})
		r.add("a", bento, sample{perCPU: 100, p99: 0.004})
	}
	text := r.markdown([]*scenario{s})
	require.Contains(t, text, "| records/CPU-s at least 2x Bento | 1.50x (1.00 to 90.00) | **missed** |")
	require.Contains(t, text, "| p99 at most 1x Bento | 0.25x (0.25 to 0.25) | met |")
	require.Contains(t, text, "| peak memory at most 150 MB | 200 MB | **missed** |")
	require.Contains(t, text, "| 150 (1.50x) |  | 1.00 ms (0.25x) | 200 MB | 3 |")
}

func TestRefusalsAreNotSpeed(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "full", http.StatusTooManyRequests)
	}))
	defer site.Close()
	callers, err := dial(t.Context(), site.Listener.Addr().String(), 2)
	require.NoError(t, err)
	r, err := newRequest(http.MethodPost, site.URL, nil, []byte("{}"))
	require.NoError(t, err)
	got, err := (&load{callers: callers, requests: []request{r}, status: http.StatusOK}).run(10*time.Millisecond, 1000)
	require.ErrorContains(t, err, "429 Too Many Requests full")
	require.Equal(t, 11, got.refused)
}

func TestAStallCountsAgainstTheRequestsBehindIt(t *testing.T) {
	stall := sync.OnceFunc(func() { <-time.After(100 * time.Millisecond) })
	call := func(request) (*http.Response, error) {
		stall()
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(""))}, nil
	}
	got, err := (&load{callers: []caller{call}, requests: []request{{}}, status: http.StatusOK}).run(50*time.Millisecond, 1000)
	require.NoError(t, err)
	require.Len(t, got.latencies, 51)
	require.GreaterOrEqual(t, slices.Min(got.latencies), 49*time.Millisecond)
}
