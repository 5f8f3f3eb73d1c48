package recordfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"headgate/internal/jsonscan"
)

// The orders of a date such as 01/02/2024.
const (
	dayFirst   = "dmy"
	monthFirst = "mdy"
)

var (
	// clockPattern ends a timestamp, or is a whole time: 9:30, 9:30:15.5 PM, 09:30:15 +01:00.
	clockPattern = regexp.MustCompile(`(?i)(?:^|T|,? +)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?[ \x{202f}]?([AP]M)? ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?$`)
	isoPattern   = regexp.MustCompile(`^\d{4}-\d\d-\d\d(?:T\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)?)?$`)
	shortYear    = regexp.MustCompile(`^\d\d?[-/. ]\w+[-/. ]\d\d$`)

	dateSeparators = strings.NewReplacer(", ", " ", ". ", " ", "-", " ", "/", " ", ".", " ")
	plainLayouts   = []string{"2006 1 2", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006"}
	orderLayouts   = map[string]string{dayFirst: "2 1 2006", monthFirst: "1 2 2006"}
)

// appendMoment appends a date, a time or a timestamp in ISO 8601, or a count since the epoch.
func (s spelling) appendMoment(dst, cell []byte, kind cellKind) ([]byte, error) {
	if mark, ok := plainNumeral(cell, '.'); ok {
		// A spreadsheet counts days from 1900, and 20240102 is a date: neither is an Avro count.
		if mark > 0 || kind == dateCell || kind == timestampCell && len(cell) > 1 && len(cell) < 9 {
			return nil, errors.New("is a number, which could count from any day; write it like 2024-01-31 or 2024-01-31 09:30:00")
		}
		return append(dst, cell...), nil
	}
	if isoPattern.Match(cell) && (kind == dateCell) == (len(cell) == len(time.DateOnly)) {
		return jsonscan.AppendString(dst, cell), nil
	}
	day, clock, err := cutClock(cell)
	switch {
	case err != nil:
		return nil, err
	case kind == timeCell && (len(day) > 0 || clock == ""):
		return nil, errors.New("is not a time such as 09:30:00")
	case kind == timeCell:
		return jsonscan.AppendString(dst, clock), nil
	}
	date, err := s.readDate(day)
	const midnight = "00:00:00"
	switch {
	case err != nil:
		return nil, err
	case kind == dateCell && clock != "" && clock != midnight:
		return nil, errors.New("has a time of day, which a date cannot hold")
	case kind == dateCell:
		return jsonscan.AppendString(dst, date), nil
	case clock == "":
		clock = midnight
	}
	return jsonscan.AppendString(dst, date+"T"+clock), nil
}

// cutClock returns what comes before a time of day, and that time in ISO 8601.
func cutClock(cell []byte) (day []byte, clock string, err error) {
	parts := clockPattern.FindStringSubmatch(string(cell))
	if parts == nil {
		return cell, "", nil
	}
	layout := "15:04:05"
	if parts[5] != "" {
		layout = "3:04:05PM"
	}
	if parts[3] == "" {
		parts[3] = "00"
	}
	at, err := time.Parse(layout, parts[1]+":"+parts[2]+":"+parts[3]+strings.ToUpper(parts[5]))
	if err != nil {
		return nil, "", errors.New("has no such time of day")
	}
	clock = at.Format(time.TimeOnly)
	if fraction := strings.TrimRight(parts[4], "0"); fraction != "" {
		clock += "." + fraction
	}
	switch zone := strings.ReplaceAll(parts[6], ":", ""); {
	case zone == "":
	case zone[0] == '+' || zone[0] == '-':
		clock += zone[:3] + ":" + (zone + "00")[3:5]
	default:
		clock += "Z"
	}
	return cell[:len(cell)-len(parts[0])], clock, nil
}

func (s spelling) readDate(day []byte) (string, error) {
	text := dateSeparators.Replace(string(day))
	for _, layout := range plainLayouts {
		if date := isoDate(layout, text); date != "" {
			return date, nil
		}
	}
	dmy, mdy := isoDate(orderLayouts[dayFirst], text), isoDate(orderLayouts[monthFirst], text)
	switch {
	case dmy == "" && mdy == "" && shortYear.Match(day):
		return "", errors.New("has a year of two digits; write all four")
	case dmy == "" && mdy == "":
		return "", errors.New("is not a date such as 2024-01-31")
	case s.dates == dayFirst && dmy != "", s.dates == "" && (mdy == "" || mdy == dmy):
		return dmy, nil
	case s.dates == monthFirst && mdy != "", s.dates == "" && dmy == "":
		return mdy, nil
	case s.dates != "":
		return "", fmt.Errorf("is not a date in the order %s, which the dates option or the file's first rows chose", s.dates)
	}
	return "", fmt.Errorf("may be %s or %s; set the dates option to dmy or mdy", dmy, mdy)
}

// onlyOrder returns the order of a cell's date, if just one makes sense of it.
func onlyOrder(cell []byte) string {
	day, _, _ := cutClock(bytes.TrimSpace(cell)) // a cell that is at fault is no evidence
	text := dateSeparators.Replace(string(day))
	switch dmy, mdy := isoDate(orderLayouts[dayFirst], text), isoDate(orderLayouts[monthFirst], text); {
	case dmy != "" && mdy == "":
		return dayFirst
	case mdy != "" && dmy == "":
		return monthFirst
	}
	return ""
}

func isoDate(layout, text string) string {
	date, err := time.Parse(layout, text)
	if err != nil {
		return ""
	}
	return date.Format(time.DateOnly)
}
