// Package protocol is Headgate's vocabulary: what a request is, the records it becomes, the
// report its sender gets, and the four interfaces that extend the server
// ([Ingestor], [Transport], [Gateway] and [Step]). It does no I/O.
package protocol
