// Package headgate is the server: a [Config] goes in, and a running [Server] comes out. It is the
// one place where the parts are wired together.
//
// A program that embeds Headgate starts from [Builtin], adds its own kinds of ingestor,
// transport, gateway or step, and calls [New] and then [Server.Run]. While the server runs, the
// program can submit requests, register ingestors and watch outcomes, with no HTTP in between.
package headgate
