package store

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

var flips = flag.Int("flips", 6, "how many bits to flip in each kind of file, and how many tails to tear")

const (
	keysPerPart = 200
	allKeys     = 3 * keysPerPart
	valueSize   = 1000
	// blockKeys is how many keys a block of the log can touch, at 32 KiB.
	blockKeys = 32<<10/valueSize + 2
)

func numberedKey(n int) []byte   { return Journal.Key("kafka\x00orders\x00", fmt.Sprintf("%08d", n)) }
func numberedValue(n int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%10d", n), valueSize/10) }

// filledDisk returns the disk of a killed server, with two parts of its keys in tables and the
// third in the log.
func filledDisk(t *testing.T) *vfs.MemFS {
	fs := vfs.NewCrashableMem()
	s := mustOpen(t, fs)
	for n := range allKeys {
		if n > 0 && n%keysPerPart == 0 {
			require.NoError(t, s.db.Flush())
		}
		s.Write(func(w Batch) { w.Set(numberedKey(n), numberedValue(n)) })
	}
	require.NoError(t, s.Close())
	// Pebble keeps used logs to write over them. A start deletes them unread.
	logs := filesLike(t, fs, "*.log")
	for _, used := range logs[:len(logs)-1] {
		require.NoError(t, fs.Remove(used))
	}
	require.NoError(t, syncDir(fs, databaseDir(fs, testDir)))
	return copyOf(fs)
}

func copyOf(fs *vfs.MemFS) *vfs.MemFS {
	return fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(0, 0))})
}

func filesLike(t *testing.T, fs vfs.FS, pattern string) (paths []string) {
	dir := databaseDir(fs, testDir)
	names, err := fs.List(dir)
	require.NoError(t, err)
	for _, name := range slices.Sorted(slices.Values(names)) {
		if ok, _ := path.Match(pattern, name); ok {
			paths = append(paths, fs.PathJoin(dir, name))
		}
	}
	return paths
}

// newest returns the bytes of the last file with such a name, to be changed in place.
func newest(t *testing.T, fs *vfs.MemFS, pattern string) []byte {
	paths := filesLike(t, fs, pattern)
	data, err := fs.UnsafeGetFileDataBuffer(paths[len(paths)-1])
	require.NoError(t, err)
	return data
}

// readAll opens the store and counts its keys, none of which may have a wrong value.
func readAll(t *testing.T, fs vfs.FS) (count int, err error) {
	s, err := Open(testDir, on(fs))
	if err != nil {
		return 0, err
	}
	defer func() { require.NoError(t, s.Close()) }()
	err = s.Scan(Journal.Key(), After(Journal.Key()), func(key, value []byte) bool {
		var n int
		_, err := fmt.Sscanf(string(key[len(key)-8:]), "%d", &n)
		require.NoError(t, err)
		require.Equal(t, numberedValue(n), value)
		count++
		return true
	})
	return count, err
}

func flipIn(pattern string, key int) func(*testing.T, *vfs.MemFS) {
	return func(t *testing.T, fs *vfs.MemFS) {
		data := newest(t, fs, pattern)
		data[bytes.Index(data, numberedValue(key)[:100])] ^= 4
	}
}

func TestDamageIsReportedAndRepairKeepsTheRest(t *testing.T) {
	sound := filledDisk(t)
	for name, c := range map[string]struct {
		damage   func(*testing.T, *vfs.MemFS)
		mostLost int
		loss     string
	}{
		"first block of the log":  {flipIn("*.log", 2*keysPerPart), blockKeys, "synced writes"},
		"middle block of the log": {flipIn("*.log", allKeys-100), blockKeys, "synced writes, made after"},
		"last block of the log":   {flipIn("*.log", allKeys-1), 1, "1 synced writes, made after"},
		"table":                   {flipIn("*.sst", keysPerPart+100), 8, `the backlog of "orders" on transport "kafka"`},
		"footer of a table": {func(t *testing.T, fs *vfs.MemFS) {
			data := newest(t, fs, "*.sst")
			data[len(data)-2] ^= 4
		}, keysPerPart, "all that was in the table"},
		"end of the manifest": {func(t *testing.T, fs *vfs.MemFS) {
			data := newest(t, fs, "MANIFEST-*")
			data[len(data)-2] ^= 4
		}, keysPerPart, "200 synced writes"},
		"log deleted": {func(t *testing.T, fs *vfs.MemFS) {
			require.NoError(t, fs.Remove(filesLike(t, fs, "*.log")[0]))
		}, keysPerPart, "200 synced writes"},
	} {
		t.Run(name, func(t *testing.T) {
			fs := copyOf(sound)
			c.damage(t, fs)
			for range 2 { // a second try must not take the damage for the way things are
				_, err := readAll(t, fs)
				require.ErrorContains(t, err, "headgate repair --data-dir "+testDir)
			}

			losses, err := Repair(testDir, on(fs))
			require.NoError(t, err)
			require.Contains(t, strings.Join(losses, "\n"), c.loss)
			require.Contains(t, fs.String(), "store.damaged-")
			fs = fs.CrashClone(vfs.CrashCloneCfg{}) // a repair is durable
			count, err := readAll(t, fs)
			require.NoError(t, err)
			require.Less(t, count, allKeys)
			require.GreaterOrEqual(t, count, allKeys-c.mostLost)

			losses, err = Repair(testDir, on(fs))
			require.NoError(t, err)
			require.Empty(t, losses)
		})
	}
}

func TestNoFlippedBitLosesDataInSilence(t *testing.T) {
	sound, random := filledDisk(t), rand.New(rand.NewPCG(3, 4))
	for _, pattern := range []string{"*.log", "*.sst", "MANIFEST-*"} {
		var harmless, repaired, beyondRepair int
		for range *flips {
			fs := copyOf(sound)
			data := newest(t, fs, pattern)
			at := random.IntN(len(data))
			if random.IntN(2) == 0 { // indexes, footers and the newest writes are at the end
				at = len(data) - 1 - at%2048
			}
			data[at] ^= 1 << random.IntN(8)
			where := fmt.Sprintf("byte %d of %d in %s", at, len(data), pattern)

			count, err := readAll(t, fs)
			if err == nil {
				require.Equal(t, allKeys, count, where)
				harmless++
				continue
			}
			losses, err := Repair(testDir, on(fs))
			if err != nil {
				require.Equal(t, "MANIFEST-*", pattern, "%s: %v", where, err)
				require.ErrorContains(t, err, "restore the data directory from a copy", where)
				beyondRepair++
				continue
			}
			count, err = readAll(t, fs)
			require.NoError(t, err, where)
			require.True(t, count == allKeys || len(losses) > 0, where)
			repaired++
		}
		t.Logf("%s: %d harmless, %d reported and repaired, %d reported and beyond repair", pattern, harmless, repaired, beyondRepair)
		require.Less(t, harmless, *flips)
	}
}

// A write that was cut short had not been synced, so the witness is from before it.
func TestTornTailNeverStopsAStart(t *testing.T) {
	fs := vfs.NewCrashableMem()
	s := mustOpen(t, fs)
	defer s.Close()
	for n := range keysPerPart {
		s.Write(func(w Batch) { w.Set(numberedKey(n), numberedValue(n)) })
	}
	before := copyOf(fs)
	s.Write(func(w Batch) {
		for n := keysPerPart; n < keysPerPart+18; n++ { // across the end of a block
			w.Set(numberedKey(n), numberedValue(n))
		}
	})
	synced, whole := len(newest(t, before, "*.log")), newest(t, copyOf(fs), "*.log")

	random := rand.New(rand.NewPCG(5, 6))
	for i := range *flips {
		at, log := synced+random.IntN(len(whole)-synced-1), bytes.Clone(whole)
		switch rest := log[at:min(at+4096, len(log))]; i % 3 {
		case 0:
			log = log[:at]
		case 1: // a hole, with later pages in place
			clear(rest)
		case 2:
			_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(rest)
		}
		torn := copyOf(before)
		file, err := torn.OpenReadWrite(slices.Max(filesLike(t, torn, "*.log")), vfs.WriteCategoryUnspecified)
		require.NoError(t, err)
		_, err = file.WriteAt(log, 0)
		require.NoError(t, err)
		require.NoError(t, file.Close())

		count, err := readAll(t, torn)
		require.NoError(t, err, "tear %d at byte %d", i, at)
		require.Equal(t, keysPerPart, count, "tear %d at byte %d", i, at)
	}
}

func TestRepairThatWasCutShortCanBeRunAgain(t *testing.T) {
	fs := filledDisk(t)
	current := databaseDir(fs, testDir)
	require.NoError(t, fs.Rename(current, current+".rebuilt"))
	_, err := readAll(t, fs)
	require.ErrorContains(t, err, "headgate repair")

	_, err = Repair(testDir, on(fs))
	require.NoError(t, err)
	count, err := readAll(t, fs)
	require.NoError(t, err)
	require.Equal(t, allKeys, count)
}
