package avro_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/schemas/avro"
	"headgate/tests/rig"
)

// askJava returns Apache Avro's answer to each question.
func askJava(t *testing.T, mode string, questions []string) []string {
	t.Helper()
	classpath := rig.Maven(t, "org.apache.avro:avro:1.12.2")
	cmd := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", classpath, "testdata/Oracle.java", mode)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(strings.Join(questions, "\n")+"\n"), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	answers := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
	require.Len(t, answers, len(questions))
	return answers
}

// inRounds calls round with seeded generators, AVRO_PAIRS of them in all, and not too many at once.
func inRounds(round func(generators []*generator)) {
	count, err := strconv.Atoi(os.Getenv("AVRO_PAIRS"))
	if err != nil {
		count = 1000
	}
	var generators []*generator
	for seed := range count {
		generators = append(generators, &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 1))})
		if len(generators) == 20_000 || seed == count-1 {
			round(generators)
			generators = nil
		}
	}
}

func requireTree(t *testing.T, want any, text []byte, about string) {
	t.Helper()
	var got any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&got), about)
	if !matches(want, got) {
		t.Fatalf("%s\nwant %s\n got %s", about, toJSON(want), text)
	}
}

func requireReads(t *testing.T, s *avro.Schema, body []byte, want any) {
	t.Helper()
	text, err := s.AppendJSON(nil, body)
	require.NoError(t, err, s.Text())
	requireTree(t, want, text, s.Text())
}

func TestValuesAgreeWithJava(t *testing.T) {
	var plain, tagged avro.Encoder
	tagged.Reset(protocol.Strict, protocol.AvroJSON)
	inRounds(func(generators []*generator) {
		var schemas []*avro.Schema
		var samples []sample
		var questions []string
		for n, g := range generators {
			g.logicals = true
			m := g.model(0)
			s := mustParse(t, g.schema(m))
			value := g.value(m, 0, false)
			plain.Reset(protocol.Validation(n/2%2), protocol.PlainJSON)
			body, problems := plain.Encode(nil, s, []byte(g.space()+value.plain+g.space()))
			require.Empty(t, problems, "%s\n%s", s.Text(), value.plain)
			require.Empty(t, plain.Drops())
			schemas, samples = append(schemas, s), append(samples, value)
			questions = append(questions, pick(g, s.Text(), s.Normalized())+"\t"+hex.EncodeToString(body))
		}
		for n, answer := range askJava(t, "rewrite", questions) {
			text, digits, ok := strings.Cut(answer, "\t")
			require.True(t, ok, "%s\n%s", questions[n], answer)
			requireTree(t, samples[n].avro, []byte(text), "Java read "+questions[n]+"\nof "+samples[n].plain)

			body, err := hex.DecodeString(digits)
			require.NoError(t, err)
			requireReads(t, schemas[n], body, samples[n].back)

			body, problems := tagged.Encode(nil, schemas[n], []byte(text))
			require.Empty(t, problems, "%s\n%s", schemas[n].Text(), text)
			requireReads(t, schemas[n], body, samples[n].back)
		}
	})
}

func TestVerdictsAgreeWithJava(t *testing.T) {
	seen := map[string]int{}
	inRounds(func(generators []*generator) {
		var questions, verdicts []string
		for _, g := range generators {
			m := g.model(0)
			before := g.schema(m)
			for range 1 + g.IntN(3) {
				g.mutate()
			}
			texts := []string{before, g.schema(m)}
			if g.IntN(2) == 0 {
				texts[0], texts[1] = texts[1], texts[0]
			}
			reader, readerErr := avro.Parse(texts[0])
			writer, writerErr := avro.Parse(texts[1])
			verdict := "COMPATIBLE"
			if readerErr != nil || writerErr != nil {
				verdict = "error"
			} else if len(avro.Breaks(reader, writer)) > 0 {
				verdict = "INCOMPATIBLE"
			}
			questions, verdicts = append(questions, texts[0]+"\t"+texts[1]), append(verdicts, verdict)
		}
		for n, answer := range askJava(t, "compare", questions) {
			verdict, _, _ := strings.Cut(answer, ":")
			require.Equal(t, verdict, verdicts[n], "%s\n%s", questions[n], answer)
			seen[verdict]++
		}
	})
	t.Log(seen)
	require.Len(t, seen, 3)
}

func TestLogicalTypesMeanTheSameToJava(t *testing.T) {
	cases := []struct{ schema, value, java string }{
		{decimal, `-19.9`, "-19.90"},
		{fixedDecimal, `"-12345678901234567890123.45"`, "-12345678901234567890123.45"},
		{logical("bytes", "big-decimal"), `-1234567890123456789012.3400`, "-1234567890123456789012.3400"},
		{logical("bytes", "big-decimal"), `12e5`, "1.2E+6"},
		{fixedUUID, `"123E4567-e89b-12d3-a456-426614174000"`, "123e4567-e89b-12d3-a456-426614174000"},
		{duration, `"P1Y2M1W3DT1H0.25S"`, "P1Y2M10T01:00:00.250"},
		{logical("int", "date"), `"1969-12-31"`, "1969-12-31"},
		{logical("long", "time-micros"), `"23:59:59.000001"`, "23:59:59.000001"},
		{logical("long", "timestamp-micros"), `"1960-02-29T01:00:00.000001+02:30"`, "1960-02-28T22:30:00.000001Z"},
		{logical("long", "timestamp-nanos"), `"2262-04-11T23:47:16.854775807Z"`, "2262-04-11T23:47:16.854775807Z"},
		{logical("long", "local-timestamp-millis"), `"2024-05-17 13:45:30.25"`, "2024-05-17T13:45:30.250"},
	}
	var questions []string
	for _, c := range cases {
		body, problems := new(avro.Encoder).Encode(nil, mustParse(t, c.schema), []byte(c.value))
		require.Empty(t, problems)
		questions = append(questions, c.schema+"\t"+hex.EncodeToString(body))
	}
	for n, answer := range askJava(t, "logical", questions) {
		require.Equal(t, cases[n].java, answer)
	}
}
