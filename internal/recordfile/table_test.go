package recordfile

import (
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/schemas/avro"
)

var orderSchema = sync.OnceValues(func() (*avro.Schema, error) {
	return avro.Parse(`{"type":"record","name":"Order","fields":[
		{"name":"order_id","type":"long","aliases":["number"]}, {"name":"name","type":"string"}, {"name":"total","type":"double"},
		{"name":"paid","type":"boolean"}, {"name":"day","type":{"type":"int","logicalType":"date"}},
		{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
		{"name":"clock","type":{"type":"int","logicalType":"time-millis"}},
		{"name":"note","type":["null","string"]}, {"name":"tags","type":{"type":"array","items":"string"}},
		{"name":"either","type":["long","boolean"]}, {"name":"a_b","type":"int"}, {"name":"aB","type":"int"},
		{"name":"geo","type":["null",{"type":"record","name":"Geo","fields":[{"name":"lat","type":"double"}]}]}]}`)
})

const cleanOrders = "order_id,name,total,paid,day\n1,Zoë,1234.5,true,2024-02-01\n2,007,0.125,false,2024-02-13\n"

// readOrders returns what drain does, without line numbers.
func readOrders(text string, dialect Dialect) (got []string) {
	for _, line := range readText("a.csv", text, Options{Dialect: dialect, Schema: orderSchema}) {
		_, rest, _ := strings.Cut(line, " ")
		got = append(got, rest)
	}
	return got
}

func TestTablesAsSpreadsheetsSaveThem(t *testing.T) {
	want := []string{
		`{"order_id":1,"name":"Zoë","total":1234.5,"paid":true,"day":"2024-02-01"}`,
		`{"order_id":2,"name":"007","total":0.125,"paid":false,"day":"2024-02-13"}`,
	}
	for name, text := range map[string]string{
		"clean":        cleanOrders,
		"old mac":      strings.ReplaceAll(cleanOrders, "\n", "\r"),
		"sep line":     "sep=|\n" + strings.ReplaceAll(cleanOrders, ",", "|"),
		"tabs":         strings.ReplaceAll(cleanOrders, ",", "\t"),
		"padded":       strings.ReplaceAll(cleanOrders, ",", ", "),
		"empty column": strings.ReplaceAll(cleanOrders, "\n", ",,\n,,,,,,\n"),
		"titles":       "Orders, by day\nName\n,,,,\n" + cleanOrders,
		"german":       "Order ID;NAME; Total ;Paid;Day\n1;Zoë;1.234,5;TRUE;01.02.2024\n2;007;0,125;FALSE;13.02.2024\n",
		"american":     "number,name,total,paid,day\n+1,Zoë,\"1,234.5\",Yes,2/1/2024\n02,\"007\",.125,0,2/13/2024 0:00\n",
		"month names":  "order_id,name,total,paid,day\n1,Zoë,1 234.5,t,01-FEB-2024\n2,007,0.125,f,\"February 13, 2024\"\n",
	} {
		require.Equal(t, want, readOrders(text, Dialect{}), name)
	}
	latin := strings.ReplaceAll(cleanOrders, "ë", "\xeb")
	require.Equal(t, want, readOrders(latin, Dialect{Charset: "windows-1252"}))
	require.Contains(t, readOrders(latin, Dialect{})[0], "set the charset option")
}

func TestCellsByType(t *testing.T) {
	for text, want := range map[string]string{
		"name,note,total,geo.lat,paid\n,,,,y":    `{"name":"","note":null,"geo":null,"paid":true}`,
		"geo.lat,name,Geo Lat\n1,a,":             `the column "Geo Lat" is not a field of Order`,
		"Geo.Lat,tags\n-1.5e3,\"[\n\"\"a\"\"]\"": `{"geo":{"lat":-1.5e3},"tags":["a"]}`,
		"either\nfalse":                          `{"either":false}`,
		"at\n2024-02-01 9:05 pm":                 `{"at":"2024-02-01T21:05:00"}`,
		"at\n2024/02/01 09:05:01.250 +0530":      `{"at":"2024-02-01T09:05:01.25+05:30"}`,
		"at\n1706778300000":                      `{"at":1706778300000}`,
		"clock\n12:30 AM":                        `{"clock":"00:30:00"}`,
		"total,name\n1.234,a":                    `{"total":1.234,"name":"a"}`,
		"total;name\n1.234;a":                    `! total: "1.234" may be 1.234 or 1234; set the decimal option`,
		"total,name\n\"1,234\",a":                `may be 1234 or 1.234`,
		"order_id,name\n1.000,a":                 `may be 1.000 or 1000`,
		"order_id\n1.79807E+12":                  `a spreadsheet rounds long ones`,
		"total\n$5":                              `is not a number`,
		"day\n01/02/2024":                        `may be 2024-02-01 or 2024-01-02; set the dates option`,
		"day\n01/02/24":                          `year of two digits`,
		"day\n45323":                             `could count from any day`,
		"at\n45323.5":                            `could count from any day`,
		"day\n2024-02-01 10:00":                  `has a time of day`,
		"tags\na":                                `is not JSON`,
		"name,totl\na,1":                         `the column "totl" is not a field of Order; did you mean "total"?`,
		"A B\n1":                                 `may be the field a_b or aB`,
		"number,order_id\n1,1":                   `fills the same field`,
		"name,total\na,1,5":                      `! the header on line 1 has 2 columns, but this row has 3`,
		"name,total\na":                          `but this row has 1`,
		",name\n0,a":                             `column 1 has a value, but no name`,
		"name,note\nname,note":                   `repeats the header`,
		"name,note\n\"a\"b,c":                    `text follows a closing quote`,
	} {
		require.Contains(t, strings.Join(readOrders(text, Dialect{}), "\n"), want, text)
	}
}

func TestTheDialectSettlesWhatIsAmbiguous(t *testing.T) {
	const text = "total;day\n1.234;01/02/2024\n"
	require.Equal(t, []string{`{"total":1234,"day":"2024-02-01"}`}, readOrders(text, Dialect{Decimal: "comma", Dates: "dmy"}))
	require.Equal(t, []string{`{"total":1.234,"day":"2024-01-02"}`}, readOrders(text, Dialect{Decimal: "point", Dates: "mdy"}))
	require.Contains(t, readOrders("day\n13/01/2024\n01/13/2024\n01/02/2024\n", Dialect{})[2], "may be", "evidence that disagrees is none")
	require.Equal(t, []string{`3 {"a":"1","b":"2"}`}, readText("a.csv", "x:y\na:b\n1:2\n", Options{Dialect: Dialect{Header: 2, Delimiter: ":"}}))
	require.Equal(t, []string{`1 {"a":"1","b":"2"}`}, readText("stdin", "1\t2\n", Options{Dialect: Dialect{Columns: []string{"a", "b"}}}))
	require.ErrorContains(t, Dialect{Format: "xml", Delimiter: "ab"}.Check(), "format: ")
}

func TestTablesWithoutASchema(t *testing.T) {
	r := NewReader(strings.NewReader("Report;;\n\nOrder ID;zip;Café\n1,5;01234;TRUE\n;99;false\n"), "stdin", Options{Guess: true})
	require.Equal(t, []string{`4 {"order_id":1.5,"zip":"01234","cafe":true}`, `5 {"order_id":null,"zip":"99","cafe":false}`}, drain(r))
	require.Equal(t, &Table{';', []string{"Order ID", "zip", "Café"}, []byte("Order ID;zip;Café"), 3}, r.Table())

	got := readText("a.csv", "name\nAda\nBo\nLee, Jr\n", Options{})
	require.Equal(t, []string{`2 {"name":"Ada"}`, `3 {"name":"Bo"}`}, got[:2], "the rows of one column are not titles")
	require.Contains(t, got[2], "this row has 2")

	got = readText("a.csv", "total,extra\n1,x\n", Options{Schema: orderSchema, KeepUnknown: true})
	require.Equal(t, []string{`2 {"total":1,"extra":"x"}`}, got)
}

func BenchmarkReader(b *testing.B) {
	header, rows, _ := strings.Cut(cleanOrders, "\n")
	for name, text := range map[string]string{
		"a.jsonl": strings.Repeat(`{"name":"`+strings.Repeat("x", 370)+"\"}\n", 20_000),
		"a.csv":   header + "\n" + strings.Repeat(rows, 100_000),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				r := NewReader(strings.NewReader(text), name, Options{Schema: orderSchema})
				var err error
				for err == nil {
					_, err = r.Next()
				}
				require.ErrorIs(b, err, io.EOF)
			}
		})
	}
}
