// Package restproxy tests the Confluent REST Proxy's API on a whole server.
package restproxy
