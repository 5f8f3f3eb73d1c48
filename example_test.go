package headgate_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"headgate"
	"headgate/protocol"
)

// A program embeds the server, registers a schema and an ingestor, submits a record without HTTP,
// watches its outcome, and removes the ingestor.
func Example() {
	config := headgate.DefaultConfig()
	config.Listen = "127.0.0.1:0"
	config.DataDir, _ = os.MkdirTemp("", "headgate")
	defer os.RemoveAll(config.DataDir)

	ctx, stop := context.WithCancel(context.Background())
	server, err := headgate.New(ctx, config, headgate.Options{})
	check(err)
	stopped := make(chan error)
	go func() { stopped <- server.Run(ctx) }()

	_, err = server.AddSchema(ctx, "orders", `{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}]}`)
	check(err)
	check(server.PutIngestor(ctx, protocol.IngestorSpec{Name: "keyed", Match: protocol.Match{Stream: "orders"}, Key: []string{"id"}}))

	_ = server.Watch(ctx, func(reports []*protocol.Report, _ int) error {
		if len(reports) == 0 { // the first call: from here on, no request goes unseen
			server.Submit(ctx, &protocol.Request{
				Metadata: protocol.Metadata{Stream: "orders"},
				Events:   []protocol.Event{{Data: []byte(`{"id": 7}`)}},
			})
			return nil
		}
		fmt.Println(reports[0].Outcome, "by", reports[0].Ingestors[0].Name)
		check(server.DeleteIngestor(ctx, "keyed"))
		stop()
		return nil
	})
	check(<-stopped)
	// Output: produced by keyed
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
