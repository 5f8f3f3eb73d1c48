package cli

import (
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"runtime/pprof"
	"sync"
)

// paceCollector makes the garbage collector run after every 40 MiB of allocation, or half the live
// heap if that is more, unless GOGC is set. By Go's own rule a small heap is collected hundreds of
// times a second, and one that holds the store's write buffers doubles.
var paceCollector = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		adjustCollector(0)
	}
})

func adjustCollector(last int) {
	const headroom, leastHeap, leastPercent = 40 << 20, 4 << 20, 50
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := max(leastPercent, int(100*headroom/max(live[0].Value.Uint64(), leastHeap)))
	if 10*percent < 9*last || 10*percent > 11*last { // a change stops the world
		debug.SetGCPercent(percent)
		last = percent
	}
	runtime.AddCleanup(new(*byte), adjustCollector, last) // runs after the next collection
}

// profileCPU writes a profile to path, if that is not empty, until stop is called.
func profileCPU(path string) (stop func() error, err error) {
	if path == "" {
		return func() error { return nil }, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() error {
		pprof.StopCPUProfile()
		return file.Close()
	}, nil
}
