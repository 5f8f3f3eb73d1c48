// Package cluster tests several nodes as one: in this process, and as real binaries behind nginx
// on real Kafka.
package cluster
