// Package sql tests the sql and http transports and the sql gateway from outside: the built
// binary, a config file, real databases, and kills in the middle of the work.
package sql
