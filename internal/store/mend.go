package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/cockroachdb/pebble/v2/batchrepr"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
)

// copyMending copies a database, leaving out the parts of its logs that cannot be read and the
// content of the tables that cannot be opened.
func copyMending(from, to string, options Options) (losses []string, err error) {
	fs := options.FS
	names, err := fs.List(from)
	if err != nil {
		return nil, err
	}
	if err := fs.MkdirAll(to, 0o700); err != nil {
		return nil, err
	}
	for _, name := range names {
		source, target := fs.PathJoin(from, name), fs.PathJoin(to, name)
		var lost []string
		if number, _, ok := wal.ParseLogFilename(name); ok {
			lost, err = mendLog(fs, source, target, number)
		} else if strings.HasSuffix(name, ".sst") {
			lost, err = mendTable(source, target, options)
		} else {
			err = vfs.Copy(fs, source, target)
		}
		losses = append(losses, lost...)
		if err != nil {
			return nil, err
		}
	}
	return losses, nil
}

// mendLog copies a log's intact batches. After a fault it starts again at the next block, which
// is where the format lets a reader find its footing.
func mendLog(fs vfs.FS, source, target string, number wal.NumWAL) (losses []string, err error) {
	const blockSize = 32 << 10
	in, err := fs.Open(source)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(in)
	if err := errors.Join(err, in.Close()); err != nil {
		return nil, err
	}
	out, err := fs.Create(target, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	writer := record.NewWriter(out)
	var last mark
	for start := int64(0); start < int64(len(data)) && err == nil; {
		reader := readLog(record.NewReader, data[start:], number)
		var offset int64
		for err == nil {
			offset = max(offset, reader.Offset())
			batch, unreadable := nextBatch(reader)
			if unreadable != nil {
				break
			}
			if m := markOf(batch); m.group > 0 {
				if (last.group > 0 || start > 0) && m.group > last.group+1 {
					losses = append(losses, mark{m.group - 1, m.at}.lossSince(last))
				}
				last = m
			}
			_, err = writer.WriteRecord(batch)
		}
		start += (offset/blockSize + 1) * blockSize
	}
	return losses, errors.Join(err, writer.Close(), out.Close())
}

// readLog calls a constructor whose type for a log's number is internal to Pebble.
func readLog[N ~uint64](open func(io.Reader, N) *record.Reader, data []byte, number wal.NumWAL) *record.Reader {
	return open(bytes.NewReader(data), N(number))
}

func nextBatch(reader *record.Reader) ([]byte, error) {
	r, err := reader.Next()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func markOf(batch []byte) mark {
	for r := batchrepr.Read(batch); ; {
		_, key, value, ok, _ := r.Next()
		if !ok {
			return mark{}
		}
		if bytes.Equal(key, markKey) {
			return decodeMark(value)
		}
	}
}

// mendTable copies a table. One whose footer or index is damaged would hide every key in its
// range, whichever table held it, so an empty table takes its place.
func mendTable(source, target string, options Options) (losses []string, err error) {
	fs, p := options.FS, pebbleOptions(options)
	p.EnsureDefaults()
	opens, damage := checkTable(fs, source, p.MakeReaderOptions())
	if _, outside := errors.AsType[*os.PathError](damage); outside {
		return nil, damage
	}
	if opens {
		if damage != nil {
			losses = []string{"the damaged blocks of the table " + fs.PathBase(source)}
		}
		return losses, vfs.LinkOrCopy(fs, source, target)
	}
	file, err := fs.Create(target, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	empty := sstable.NewWriter(objstorageprovider.NewFileWritable(file), p.MakeWriterOptions(0, p.FormatMajorVersion.MaxTableFormat()))
	return []string{"all that was in the table " + fs.PathBase(source)}, empty.Close()
}

// checkTable reads a whole table, and reports whether at least its footer and indexes are sound.
func checkTable(fs vfs.FS, path string, options sstable.ReaderOptions) (opens bool, err error) {
	file, err := fs.Open(path)
	if err != nil {
		return false, err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return false, errors.Join(err, file.Close())
	}
	table, err := sstable.NewReader(context.Background(), readable, options)
	if err != nil {
		return false, errors.Join(err, readable.Close())
	}
	defer table.Close()
	if _, err := table.Layout(); err != nil {
		return false, err
	}
	return true, table.ValidateBlockChecksums()
}
