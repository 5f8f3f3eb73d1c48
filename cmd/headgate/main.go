// Command headgate takes JSON over HTTP, checks it against Avro schemas and writes it to Kafka.
package main

import (
	"os"

	"headgate"
	"headgate/cmd/cli"
)

// version is stamped by the build, with -ldflags "-X main.version=...".
var version = "dev"

func main() { os.Exit(cli.Main(headgate.Builtin(), version)) }
