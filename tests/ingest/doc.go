// Package ingest tests the main job from outside: JSON goes into the real binary, and independent
// tools read what comes out of real Kafka.
package ingest
