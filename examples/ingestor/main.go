// Command ingestor is a Headgate server with an ingestor written in Go. It takes the refunds among
// the requests to the stream "payments", and refuses those over a limit.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"os/signal"

	"headgate"
	"headgate/protocol"
)

type refunds struct {
	Limit float64 `json:"limit"`
}

func newRefunds(_ protocol.Env, options protocol.Options) (protocol.Ingestor, error) {
	r := &refunds{}
	return r, options.Decode(r)
}

// Join takes the requests that have the header Headgate-Meta-Kind: refund.
func (*refunds) Join(m *protocol.Metadata) bool {
	kind, _ := m.Get("kind")
	return kind == "refund"
}

// Validate marks each refund that has no amount, or too high a one.
func (r *refunds) Validate(_ context.Context, _ *protocol.Metadata, events []protocol.Event) error {
	for i := range events {
		var refund struct{ Amount *float64 }
		if json.Unmarshal(events[i].Data, &refund) != nil || refund.Amount == nil || *refund.Amount > r.Limit {
			events[i].Fail("refunds", protocol.Problem{Path: "amount", Code: "needs_approval", Message: "expected an amount within the limit"})
		}
	}
	return nil
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	config, kinds := headgate.DefaultConfig(), headgate.Builtin()
	if len(os.Args) > 1 {
		config.Listen = os.Args[1]
	}
	kinds.Ingestors["refunds"] = newRefunds
	config.Ingestors = []protocol.IngestorSpec{{
		Name: "refunds", Kind: "refunds", Options: protocol.Options(`{"limit": 500}`),
		Match: protocol.Match{Stream: "payments"}, Format: new(protocol.JSON),
	}}
	server, err := headgate.New(ctx, config, headgate.Options{Kinds: kinds})
	if err != nil {
		return err
	}
	log.Printf("try: curl %s/v1/ingest/payments -H 'Headgate-Meta-Kind: refund' -d '{\"amount\": 900}'", server.URL())
	return server.Run(ctx)
}
