//go:build linux

package main

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// A shape is a schema, and a way to make up records that fit it.
type shape struct {
	name, schema string
	record       func(r *rand.Rand, n int) []byte
}

// records returns a source of the same records each time.
func (s shape) records() func() []byte {
	r, n := rand.New(rand.NewPCG(1, 2)), -1
	return func() []byte {
		n++
		return s.record(r, n)
	}
}

func pick(r *rand.Rand, from ...string) string { return from[r.IntN(len(from))] }

func uuid(r *rand.Rand) string {
	return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", r.Uint32(), r.IntN(1<<16), r.IntN(1<<16), r.IntN(1<<16), r.Int64N(1<<48))
}

func sentence(r *rand.Rand, length int, words ...string) string {
	var text strings.Builder
	for text.Len() < length {
		fmt.Fprintf(&text, "%s %s %d ", pick(r, words...), pick(r, words...), r.IntN(1000))
	}
	return text.String()
}

//go:embed page-view.avsc
var pageViewSchema string

// pageViewMembers returns the members of a record of about 400 bytes. One in five is not logged in.
func pageViewMembers(r *rand.Rand, n int) []string {
	tag := func() string { return pick(r, "shoes", "sale", "autumn", "kids", "outdoor", "new", "gift", "kitchen") }
	return []string{
		`"event_id":"` + uuid(r) + `"`,
		fmt.Sprintf(`"member_id":%d`, r.Int64N(1e12)),
		fmt.Sprintf(`"ts":%d`, 1798067760436+n*7+r.IntN(500)),
		fmt.Sprintf(`"url":"https://shop.example/products/%d?ref=%s"`, r.IntN(1e6), pick(r, "home", "search", "mail", "basket")),
		`"referrer":` + pick(r, "null", "null", `"https://search.example/?q=`+tag()+`"`),
		`"device":"` + pick(r, "DESKTOP", "MOBILE", "TABLET") + `"`,
		fmt.Sprintf(`"duration_ms":%d`, r.IntN(1e5)),
		fmt.Sprintf(`"score":%.4f`, r.Float64()),
		fmt.Sprintf(`"logged_in":%t`, n%5 != 0),
		fmt.Sprintf(`"tags":["%s","%s","%s"]`, tag(), tag(), tag()),
		fmt.Sprintf(`"props":{"ab_test":"checkout-%s","locale":"%s"}`, pick(r, "a", "b", "c"), pick(r, "en-GB", "de-DE", "fr-FR", "pt-BR")),
		fmt.Sprintf(`"geo":{"country":"%s","city":%s,"lat":%.4f,"lon":%.4f}`, pick(r, "GB", "DE", "FR", "BR"),
			pick(r, `"Leeds"`, `"Bremen"`, `"Nantes"`, `"Recife"`, "null"), r.Float64()*120-60, r.Float64()*360-180),
	}
}

func object(members []string) []byte { return []byte("{" + strings.Join(members, ",") + "}") }

func recordSchema(fields string) string {
	return `{"type":"record","name":"Sample","fields":[` + fields + `]}`
}

// textShape has records that are mostly one string.
func textShape(name string, length int, words ...string) shape {
	return shape{name, recordSchema(`{"name":"id","type":"long"},{"name":"text","type":"string"}`), func(r *rand.Rand, n int) []byte {
		return fmt.Appendf(nil, `{"id":%d,"text":"%s"}`, n, sentence(r, length, words...))
	}}
}

var (
	pageViews = shape{"views", pageViewSchema, func(r *rand.Rand, n int) []byte { return object(pageViewMembers(r, n)) }}

	shuffledViews = shape{"views", pageViewSchema, func(r *rand.Rand, n int) []byte {
		members := pageViewMembers(r, n)
		r.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		return object(members)
	}}

	// Nine in ten of these have a string for a number.
	brokenViews = shape{"views", pageViewSchema, func(r *rand.Rand, n int) []byte {
		members := pageViewMembers(r, n)
		if n%10 != 0 {
			members[7] = `"score":"high"`
		}
		return object(members)
	}}

	readings = shape{
		"readings",
		recordSchema(`{"name":"sensor","type":"string"},{"name":"at","type":"long"},{"name":"value","type":"double"},{"name":"ok","type":"boolean"}`),
		func(r *rand.Rand, n int) []byte {
			return fmt.Appendf(nil, `{"sensor":"%s","at":%d,"value":%.3f,"ok":true}`, uuid(r), 1798067760436+n, r.Float64()*1000)
		},
	}

	articles = textShape("articles", 50_000, "river", "gate", "the", "of", "water", "flows", "through", "canal", `\"level\"`, `rises.\n`, "and", "field")
	messages = textShape("messages", 370, "水門", "河川の流量", "шлюз", "Schleusentür", "بوابة", "🌊", `\u00e9cluse`, `\ud83d\udea2`)

	payments = shape{
		"payments",
		recordSchema(`{"name":"id","type":{"type":"string","logicalType":"uuid"}},
			{"name":"amount","type":{"type":"bytes","logicalType":"decimal","precision":18,"scale":2}},
			{"name":"fee","type":{"type":"bytes","logicalType":"decimal","precision":18,"scale":4}},
			{"name":"rate","type":{"type":"bytes","logicalType":"decimal","precision":38,"scale":12}},
			{"name":"created","type":{"type":"long","logicalType":"timestamp-millis"}},
			{"name":"settled","type":{"type":"long","logicalType":"timestamp-micros"}},
			{"name":"due","type":{"type":"int","logicalType":"date"}}`),
		func(r *rand.Rand, _ int) []byte {
			at := time.UnixMilli(1798067760436 + r.Int64N(1e10)).UTC()
			return fmt.Appendf(nil, `{"id":"%s","amount":%.2f,"fee":"%.4f","rate":%.12f,"created":"%s","settled":"%s","due":"%s"}`,
				uuid(r), r.Float64()*1e5, r.Float64()*10, r.Float64()*2, at.Format(time.RFC3339Nano),
				at.Add(time.Duration(r.IntN(1e9))*time.Microsecond).In(time.FixedZone("", 7200)).Format(time.RFC3339Nano), at.Format(time.DateOnly))
		},
	}

	profiles = sparseShape(200)
)

// sparseShape has records whose fields are all present, and nine in ten of them null.
func sparseShape(width int) shape {
	fields := make([]string, width)
	for i := range fields {
		fields[i] = fmt.Sprintf(`{"name":"field_%d","type":["null",%q],"default":null}`, i, []string{"string", "long"}[i%2])
	}
	return shape{"profiles", recordSchema(strings.Join(fields, ",")), func(r *rand.Rand, _ int) []byte {
		members := make([]string, width)
		for i := range members {
			value := "null"
			if r.IntN(10) == 0 {
				value = fmt.Sprintf([]string{`"value %d"`, "%d"}[i%2], r.IntN(1e6))
			}
			members[i] = fmt.Sprintf(`"field_%d":%s`, i, value)
		}
		return object(members)
	}}
}

// The ways to make a body of records.

func lines(records [][]byte) []byte { return bytes.Join(records, []byte("\n")) }

func array(records [][]byte) []byte {
	return fmt.Appendf(nil, "[%s]", bytes.Join(records, []byte(",")))
}

func prettyArray(records [][]byte) []byte {
	var text bytes.Buffer
	_ = json.Indent(&text, array(records), "", "  ") // an empty body fails the trial
	return text.Bytes()
}

func gzipLines(records [][]byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(lines(records)) // a buffer takes everything
	_ = w.Close()
	return packed.Bytes()
}
