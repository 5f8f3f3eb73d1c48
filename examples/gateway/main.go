// Command gateway is a Headgate server with one more kind of gateway, written in Go. It takes the
// release notes that headgate.yaml names, in the order of their versions, and exits.
package main

import (
	"context"
	"log"
	"log/slog"
	"os"
	"os/signal"

	"headgate"
)

func main() {
	if err := run("headgate.yaml"); err != nil {
		log.Fatal(err)
	}
}

func run(configFile string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	config, err := headgate.LoadConfig(configFile)
	if err != nil {
		return err
	}
	kinds := headgate.Builtin()
	kinds.Gateways["releases"] = newReleases
	server, err := headgate.New(ctx, config, headgate.Options{Kinds: kinds, Logger: slog.Default(), UntilFinished: true})
	if err != nil {
		return err
	}
	return server.Run(ctx)
}
