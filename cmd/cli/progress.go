package cli

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"

	"headgate/cmd/internal/upload"
)

// shownFaults is how many faulty records are printed when a rejects file has them all.
const shownFaults = 20

// progress tells of a send as it goes, with a bar if out is a terminal. Nothing depends on what
// it writes, so it ignores failures to write.
type progress struct {
	out    io.Writer
	bar    *progressbar.ProgressBar
	brief  bool
	faults int
	begun  bool // the server has taken a batch
}

func newProgress(out io.Writer, brief bool) *progress { return &progress{out: out, brief: brief} }

func (p *progress) Advance(sent, read, size int64) {
	if !p.begun && isTerminal(p.out) && size > 0 {
		p.bar = progressbar.NewOptions64(size, progressbar.OptionSetWriter(p.out), progressbar.OptionShowBytes(true),
			progressbar.OptionUseIECUnits(true), progressbar.OptionFullWidth(), progressbar.OptionClearOnFinish(),
			progressbar.OptionThrottle(100*time.Millisecond))
	}
	if p.begun = true; p.bar != nil {
		p.bar.Describe(count(sent, "record"))
		_ = p.bar.Set64(min(read, size))
	}
}

func (p *progress) Fault(fault upload.Fault) {
	if p.faults++; p.brief && p.faults > shownFaults {
		return
	}
	p.end()
	for _, problem := range fault.Errors {
		_ = say(p.out, "%s:%d: %v", fault.File, fault.Line, &problem)
	}
}

func (p *progress) Note(text string) {
	p.end()
	_ = say(p.out, "%s", text)
}

// end takes the bar off the screen, until the next Advance.
func (p *progress) end() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
