package restproxy

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

func TestReceiptOfRecordsThatTheStoreRefused(t *testing.T) {
	refusal := protocol.Problem{Record: new(1), Code: protocol.CodeRefusedByStore, Message: "no"}
	report := &protocol.Report{Outcome: protocol.Partial, Errors: []protocol.Problem{refusal}, Ingestors: protocol.IngestorReports{
		{Name: "tap", Positions: []protocol.Position{{Offset: 99}}},
		{Name: "main", Required: true, Positions: []protocol.Position{{Offset: 7}, {Offset: -1, Index: 1}, {Partition: 2, Offset: 8, Index: 2}}},
	}}
	sent, request := newReceipt(report), v2Request{events: make([]protocol.Event, 3)}
	require.Equal(t, `"offsets":[{"partition":0,"offset":7,"error_code":null,"error":null},{"partition":null,"offset":null,"error_code":50002,"error":"no"},`+
		`{"partition":2,"offset":8,"error_code":null,"error":null}],"key_schema_id":null,"value_schema_id":null`, string(request.appendOffsets(nil, &sent)))

	// A full list of errors may leave some out, so no record can be called written.
	report.Errors = slices.Repeat(report.Errors, protocol.MaxProblems)
	sent = newReceipt(report)
	_, f := sent.fate(0)
	require.Equal(t, http.StatusBadGateway, f.Status)
	require.Contains(t, f.Message, "some records were written and some were not")
}

func TestReceiptOfAnUnknownOutcome(t *testing.T) {
	sent := newReceipt(&protocol.Report{Outcome: protocol.Unknown, Errors: []protocol.Problem{{Code: protocol.CodeTimeout, Message: "late"}}})
	_, f := sent.fate(0)
	require.Equal(t, http.StatusGatewayTimeout, f.Status)
	require.Equal(t, retriable, f.number)
}

func TestAppendDigits(t *testing.T) {
	for _, n := range []int64{math.MinInt64, -1, 0, 9, 10, 99, 100, 1234567, 1e18 - 1, 1e18, math.MaxInt64} {
		require.Equal(t, fmt.Sprint("n=", n), string(appendDigits([]byte("n="), n)))
	}
}
