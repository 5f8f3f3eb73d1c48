// Package schemas keeps the catalog, finds schemas for the rest of the server, and converts
// events with them.
//
// The [Catalog] holds schemas, their settings and the ingestors registered at run time, as a log
// of commands that all nodes share. A [Registry] is the cached view that requests use. Behind it
// is a [Directory]: the catalog, or an outside schema registry.
package schemas
