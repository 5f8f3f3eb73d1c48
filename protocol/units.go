package protocol

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Duration is a length of time that reads and writes as text, such as "1h30m".
type Duration time.Duration

// MarshalText returns the duration as Go writes it.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText reads a duration as Go writes it.
func (d *Duration) UnmarshalText(text []byte) error {
	v, err := time.ParseDuration(string(text))
	*d = Duration(v)
	return err
}

// Size is a number of bytes. In JSON it is a number, or text such as "10GiB".
type Size int64

func (s Size) String() string { return humanize.IBytes(uint64(s)) }

// UnmarshalJSON reads a number, or a string with a unit.
func (s *Size) UnmarshalJSON(text []byte) error {
	v, err := humanize.ParseBytes(strings.Trim(string(text), `"`))
	if err != nil || v > math.MaxInt64 {
		return fmt.Errorf("%.64s is not a size such as 16MiB", text)
	}
	*s = Size(v)
	return nil
}
