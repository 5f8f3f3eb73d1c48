// Package gateways tests gateways from outside: the built binary, a config file, real brokers, and
// kill -9.
package gateways
