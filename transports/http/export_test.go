package http

import (
	"net/http"

	"headgate/protocol"
)

// UseNetwork makes a transport send its requests as the client does.
func UseNetwork(of protocol.Transport, client *http.Client) {
	of.(*transport).client.Transport = client.Transport
}
