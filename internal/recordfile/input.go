package recordfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	bufferSize    = 256 << 10
	maxZstdWindow = 128 << 20
	space         = " \t\r\n"
	utf8Mark      = "\xef\xbb\xbf"
)

// otherFiles are the first bytes of files that people mistake for ones this package reads.
var otherFiles = map[string]string{
	"PK\x03\x04":       "an Excel workbook or a zip archive; save the sheet as CSV, or unpack it",
	"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
	"PAR1\x15":         "a Parquet file; export it as JSON lines or CSV",
	"Obj\x01":          "an Avro container; export it as JSON lines",
	"\xfd7zXZ":         "compressed with xz; unpack it, or use gzip or zstd",
	"BZh91AY":          "compressed with bzip2; unpack it, or use gzip or zstd",
	"\xff\xfe\x00\x00": "UTF-32; save it as UTF-8",
}

// input is a window on a file's text, which moves forward and grows to hold one record.
type input struct {
	source  io.Reader
	buffer  []byte
	pending []byte   // the part of buffer that is read and not yet taken
	at      Position // of pending
	follow  bool
	ended   bool // nothing follows pending, nor will
	opened  bool
	release func()
}

// fill reads more into pending, or sets ended. While following, it returns io.EOF instead.
func (in *input) fill() error {
	held := len(in.pending)
	if size := max(bufferSize, 2*held); len(in.buffer) < size {
		in.buffer = make([]byte, size)
	}
	copy(in.buffer, in.pending)
	// A record is scanned again after each fill, so a long one is read in doubling steps.
	least := 1
	if held > 4*bufferSize {
		least = held
	}
	n, err := 0, error(nil)
	for n < least && err == nil {
		var more int
		more, err = in.source.Read(in.buffer[held+n:])
		n += more
	}
	in.pending = in.buffer[:held+n]
	switch {
	case n > 0 && (err == nil || errors.Is(err, io.EOF) || in.release != nil): // a decompressor repeats its error
		return nil
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the compressed data is cut short")
	case errors.Is(err, io.EOF) && !in.follow:
		in.ended = true
		return nil
	}
	return err
}

// take moves past n bytes that hold so many line ends.
func (in *input) take(n, lineEnds int) {
	in.pending = in.pending[n:]
	in.at.Offset += int64(n)
	in.at.Line += int64(lineEnds)
}

// peek reads until the first bytes of a file are pending.
func (in *input) peek() error {
	const longestMark = 8
	for len(in.pending) < longestMark && !in.ended && !bytes.Contains(in.pending, []byte("\n")) {
		if err := in.fill(); err != nil && (!errors.Is(err, io.EOF) || len(in.pending) < len(utf8Mark)) {
			return err
		} else if err != nil {
			break
		}
	}
	return nil
}

// firstLines reads until pending holds a whole line that is not blank, and returns pending.
func (in *input) firstLines() ([]byte, error) {
	for !in.ended && len(in.pending) < bufferSize && !bytes.Contains(bytes.TrimLeft(in.pending, space), []byte("\n")) {
		if err := in.fill(); err != nil {
			return nil, err
		}
	}
	return in.pending, nil
}

func (in *input) startsWith(mark string) bool { return bytes.HasPrefix(in.pending, []byte(mark)) }

// rest empties pending, and returns a reader of it and all that follows.
func (in *input) rest() io.Reader {
	rest := &prefixed{prefix: bytes.Clone(in.pending), source: in.source}
	in.pending, in.ended = nil, false
	return rest
}

// prefixed is io.MultiReader for a source that may grow after io.EOF.
type prefixed struct {
	prefix []byte
	source io.Reader
}

func (p *prefixed) Read(into []byte) (int, error) {
	if len(p.prefix) == 0 {
		return p.source.Read(into)
	}
	n := copy(into, p.prefix)
	p.prefix = p.prefix[n:]
	return n, nil
}

// open puts decompression and conversion to UTF-8 in front of the source, as its first bytes ask.
func (in *input) open(charset string) error {
	if in.opened {
		return nil
	}
	if err := in.peek(); err != nil {
		return err
	}
	if err := in.decompress(); err != nil {
		return err
	}
	in.opened = true
	for mark, what := range otherFiles {
		if in.startsWith(mark) {
			return errors.New("the file is " + what)
		}
	}
	switch {
	case in.startsWith(utf8Mark):
		in.take(len(utf8Mark), 0)
	case in.startsWith("\xff\xfe"), in.startsWith("\xfe\xff"):
		in.decode(unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM))
	case charset != "":
		named, err := htmlindex.Get(charset)
		if err != nil {
			return err
		}
		if named != unicode.UTF8 { // its decoder would replace the bytes that should be faults
			in.decode(named)
		}
	case bytes.IndexByte(in.pending[:min(2, len(in.pending))], 0) >= 0:
		return errors.New("the file is not UTF-8 text; if it is UTF-16, set the charset option to utf-16le or utf-16be")
	}
	return nil
}

func (in *input) decompress() error {
	switch {
	case in.startsWith("\x1f\x8b"):
		z, err := gzip.NewReader(in.rest())
		if err != nil {
			return fmt.Errorf("reading gzip: %w", err)
		}
		in.source, in.release = z, func() {}
	case in.startsWith("\x28\xb5\x2f\xfd"):
		z, err := zstd.NewReader(in.rest(), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return fmt.Errorf("reading zstd: %w", err)
		}
		in.source, in.release = z, z.Close
	default:
		return nil
	}
	in.follow = false
	return in.peek()
}

func (in *input) decode(charset encoding.Encoding) {
	d := &decoder{in: in, source: in.rest()}
	d.writer = transform.NewWriter(&d.text, charset.NewDecoder())
	in.source = d
}

// decoder is transform.Reader for a source that may grow after io.EOF.
type decoder struct {
	in     *input
	source io.Reader
	writer *transform.Writer
	text   bytes.Buffer
	closed bool
}

func (d *decoder) Read(into []byte) (int, error) {
	for d.text.Len() == 0 && !d.closed {
		n, err := d.source.Read(into)
		switch {
		case n > 0:
			_, err = d.writer.Write(into[:n])
		case errors.Is(err, io.EOF) && !d.in.follow:
			d.closed, err = true, d.writer.Close()
		}
		if err != nil {
			return 0, err
		}
	}
	return d.text.Read(into)
}

// skipTo moves forward to a position.
func (in *input) skipTo(to Position) error {
	if to.Offset <= in.at.Offset {
		return nil
	}
	if file, ok := in.source.(io.Seeker); ok && to.Offset-in.at.Offset > int64(len(in.pending)) {
		// One byte is left to read, which shows that the file is still that long. A pipe cannot seek.
		if _, err := file.Seek(to.Offset-1, io.SeekStart); err == nil {
			in.pending, in.at.Offset = nil, to.Offset-1
		}
	}
	for to.Offset-in.at.Offset > int64(len(in.pending)) {
		in.take(len(in.pending), 0)
		if err := in.fill(); errors.Is(err, io.EOF) || in.ended {
			return fmt.Errorf("the file is shorter than the %d bytes that were read before", to.Offset)
		} else if err != nil {
			return err
		}
	}
	in.take(int(to.Offset-in.at.Offset), 0)
	in.at = to
	return nil
}

func (in *input) close() {
	if in.release != nil {
		in.release()
	}
}
