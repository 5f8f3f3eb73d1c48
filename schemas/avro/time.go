package avro

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"regexp"
	"strconv"
	"time"

	"headgate/internal/jsonscan"
)

// Units of time, in nanoseconds.
const (
	micro  int64 = 1e3
	milli  int64 = 1e6
	second int64 = 1e9
	day          = secondsPerDay * second

	secondsPerDay = 86400
)

var timeTypes = map[Logical]struct {
	kind            Kind
	unit            int64
	layout, example string
}{
	Date:                 {Int, day, time.DateOnly, "2024-05-17"},
	TimeMillis:           {Int, milli, "15:04:05.000", "13:45:30.250"},
	TimeMicros:           {Long, micro, "15:04:05.000000", "13:45:30.250"},
	TimestampMillis:      {Long, milli, "2006-01-02T15:04:05.000Z", "2024-05-17T13:45:30.250Z"},
	TimestampMicros:      {Long, micro, "2006-01-02T15:04:05.000000Z", "2024-05-17T13:45:30.250Z"},
	TimestampNanos:       {Long, 1, "2006-01-02T15:04:05.000000000Z", "2024-05-17T13:45:30.250Z"},
	LocalTimestampMillis: {Long, milli, "2006-01-02T15:04:05.000", "2024-05-17T13:45:30.250"},
	LocalTimestampMicros: {Long, micro, "2006-01-02T15:04:05.000000", "2024-05-17T13:45:30.250"},
	LocalTimestampNanos:  {Long, 1, "2006-01-02T15:04:05.000000000", "2024-05-17T13:45:30.250"},
}

func (t *Type) isTimeOfDay() bool { return t.Logical == TimeMillis || t.Logical == TimeMicros }

func (t *Type) isInstant() bool {
	return t.Logical == TimestampMillis || t.Logical == TimestampMicros || t.Logical == TimestampNanos
}

// moment is a date, a time of day or both, as ISO 8601 text gave it.
type moment struct {
	days    int64 // since 1970
	seconds int64 // into the day
	nanos   int64
	offset  int64 // of the zone, in seconds
	finer   bool  // there are digits past the nanoseconds, not all zeros
}

// isoText reads the parts of ISO 8601 text. Once one is wrong, bad stays set.
type isoText struct {
	text []byte
	at   int
	bad  bool
}

func (p *isoText) skip(c byte) bool {
	if jsonscan.At(p.text, p.at) != c {
		return false
	}
	p.at++
	return true
}

func (p *isoText) atDigit() bool { return jsonscan.At(p.text, p.at)-'0' <= 9 }

// pair reads two digits, which make a number up to most.
func (p *isoText) pair(most int64) int64 {
	tens, units := jsonscan.At(p.text, p.at)-'0', jsonscan.At(p.text, p.at+1)-'0'
	v := int64(tens)*10 + int64(units)
	p.at += 2
	p.bad = p.bad || units > 9 || v > most
	return v
}

// parseMoment reads a time of day, or else a date that a time may follow. It is here because the
// standard library takes one layout at a time, and silently cuts digits past the nanoseconds.
func parseMoment(text []byte, timeOfDay bool) (m moment, ok bool) {
	p := isoText{text: text}
	if !timeOfDay {
		if m.days = p.date(); p.at == len(text) {
			return m, !p.bad
		}
		p.bad = p.bad || !p.skip('T') && !p.skip(' ') && !p.skip('t')
	}
	m.seconds = p.pair(23) * 3600
	colons := p.skip(':')
	p.bad = p.bad || timeOfDay && !colons // digits alone are the type's number
	m.seconds += p.pair(59) * 60
	if colons && p.skip(':') || !colons && p.atDigit() {
		m.seconds += p.pair(59)
		if p.skip('.') || p.skip(',') {
			m.nanos, m.finer = p.fraction()
		}
	}
	if west := p.skip('-'); west || p.skip('+') {
		m.offset = p.pair(23) * 3600
		if p.skip(':') || p.atDigit() {
			m.offset += p.pair(59) * 60
		}
		if west {
			m.offset = -m.offset
		}
	} else if !p.skip('Z') {
		p.skip('z')
	}
	return m, !p.bad && p.at == len(text)
}

func (p *isoText) date() (days int64) {
	year := p.pair(99)*100 + p.pair(99)
	dashes := p.skip('-')
	month := p.pair(12)
	p.bad = p.bad || p.skip('-') != dashes
	dayOfMonth := p.pair(31)
	date := time.Date(int(year), time.Month(month), int(dayOfMonth), 0, 0, 0, 0, time.UTC)
	p.bad = p.bad || month == 0 || dayOfMonth == 0 || dayOfMonth > 28 && int64(date.Day()) != dayOfMonth
	return date.Unix() / secondsPerDay
}

func (p *isoText) fraction() (nanos int64, finer bool) {
	count := 0
	for ; p.atDigit(); p.at++ {
		if digit := int64(p.text[p.at] - '0'); count < 9 {
			nanos, count = nanos*10+digit, count+1
		} else if digit != 0 {
			finer = true
		}
	}
	p.bad = p.bad || count == 0
	return nanos * int64(powersOfTen[9-count]), finer
}

// in returns the moment as a count of units no longer than a second, if that is a long.
func (m moment) in(unit int64) (v int64, ok bool) {
	seconds, perSecond := m.days*secondsPerDay+m.seconds-m.offset, second/unit
	high, low := bits.Mul64(uint64(max(seconds, -seconds)), uint64(perSecond))
	v = seconds*perSecond + m.nanos/unit
	return v, high == 0 && low <= 1<<63+uint64(perSecond) && (v < 0) == (seconds < 0)
}

func (e *Encoder) moment(t *Type, m moment, i, end int) int {
	v, ok, cut := m.days, true, m.finer || m.nanos%t.unit != 0
	if t.Logical == Date {
		cut = cut || m.seconds != 0 || m.offset != 0
	} else {
		v, ok = m.in(t.unit)
	}
	switch {
	case m.offset != 0 && t.Logical != Date && !t.isInstant():
		return e.misfit(t, i, CodeInexact, "the type has no place for a zone's offset")
	case !ok:
		return e.outOfRange(t, i)
	case cut && !e.relaxed:
		return e.misfit(t, i, CodeInexact, "it is more precise than the type, and only relaxed validation cuts it")
	}
	return e.ranged(t, v, i, end)
}

// timeOf returns the time that v units after the start of 1970 is, or false past ISO 8601's years.
func timeOf(v, unit int64) (time.Time, bool) {
	const first, last = -62167219200, 253402300799 // the years 0000 to 9999
	var seconds, nanos int64
	if unit == day {
		seconds = v * secondsPerDay
	} else {
		seconds, nanos = v/(second/unit), v%(second/unit)*unit
	}
	return time.Unix(seconds, nanos).UTC(), first < seconds && seconds <= last || seconds == first && nanos == 0
}

// appendTime appends a value as ISO 8601 text in quotes or, if it has none, as its number.
func appendTime(dst []byte, t *Type, v int64) []byte {
	at, ok := timeOf(v, t.unit)
	if !ok || t.isTimeOfDay() && (v < 0 || v >= day/t.unit) {
		return strconv.AppendInt(dst, v, 10)
	}
	return append(at.AppendFormat(append(dst, '"'), timeTypes[t.Logical].layout), '"')
}

// Millis reads text that is a number of Unix milliseconds or an ISO 8601 timestamp, rounding down.
func Millis(text []byte) (int64, bool) {
	if jsonscan.Number(text, 0) == len(text) {
		if v, end := readDigits(text, 0, 0); end == len(text) && end <= 18 {
			return int64(v), true
		}
		var n number
		n.set(text)
		return n.floor()
	}
	if m, ok := parseMoment(text, false); ok {
		return m.in(milli)
	}
	return 0, false
}

var isoDuration = regexp.MustCompile(
	`^P(?:(\d{1,10})Y)?(?:(\d{1,10})M)?(?:(\d{1,10})W)?(?:(\d{1,10})D)?` +
		`(?:T(?:(\d{1,10})H)?(?:(\d{1,10})M)?(?:(\d{1,10})(?:[.,](\d{1,3})0*)?S)?)?$`)

// appendDuration appends an ISO 8601 duration as months, days and milliseconds.
func appendDuration(dst, text []byte) ([]byte, bool) {
	parts := isoDuration.FindSubmatch(text)
	if parts == nil || text[len(text)-1] == 'P' || text[len(text)-1] == 'T' {
		return nil, false
	}
	var v [9]uint64
	for n := 1; n < len(v); n++ {
		v[n], _ = readDigits(parts[n], 0, 0)
	}
	millis := ((v[5]*60+v[6])*60+v[7])*1000 + v[8]*powersOfTen[3-len(parts[8])]
	for _, count := range [...]uint64{v[1]*12 + v[2], v[3]*7 + v[4], millis} {
		if count > math.MaxUint32 {
			return nil, false
		}
		dst = binary.LittleEndian.AppendUint32(dst, uint32(count))
	}
	return dst, true
}

func appendDurationText(dst, b []byte) []byte {
	months, days, millis := binary.LittleEndian.Uint32(b), binary.LittleEndian.Uint32(b[4:]), binary.LittleEndian.Uint32(b[8:])
	return fmt.Appendf(dst, "P%dM%dDT%d.%03dS", months, days, millis/1000, millis%1000)
}
