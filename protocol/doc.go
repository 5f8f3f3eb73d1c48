// Package protocol is Headgate's vocabulary: what a request is, the messages that carry it from
// a door to a destination, the report its sender gets, and the four interfaces that extend the
// server ([Ingestor], [Transport], [Gateway] and [Step]). It does no I/O.
package protocol
