// Package faults tests Headgate's guarantees under kills, power cuts, failing disks and failing
// brokers. Each test has a short form, and with -full the form that `make faults` runs.
package faults
