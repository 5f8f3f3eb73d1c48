package api

import (
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"headgate/protocol"
)

// nodeStatus is the reply to GET /v1/status.
type nodeStatus struct {
	Node         string                       `json:"node"`
	Version      string                       `json:"version"`
	Started      time.Time                    `json:"started_at"`
	Ready        bool                         `json:"ready"`
	Cause        *protocol.Problem            `json:"cause,omitempty"`
	Destinations []protocol.DestinationStatus `json:"destinations"`
	Gateways     []protocol.GatewayStatus     `json:"gateways"`
}

func (d *Door) status(c *call) error {
	if err := c.check(CanRead, ""); err != nil {
		return err
	}
	s := nodeStatus{
		Node: d.config.Node, Version: d.config.Version, Started: d.started.UTC(), Ready: true,
		Destinations: d.destinations(c.caller), Gateways: d.gateways(c.caller),
	}
	if err := d.engine.Ready(); err != nil {
		s.Ready, s.Cause = false, new(protocol.AsProblem(err, protocol.CodeUnavailable))
	}
	return c.reply(s)
}

func (d *Door) destinations(caller *Caller) []protocol.DestinationStatus {
	return only(d.engine.Destinations(), func(s protocol.DestinationStatus) bool { return caller.Sees(s.Destination) })
}

func (d *Door) gateways(caller *Caller) []protocol.GatewayStatus {
	var all []protocol.GatewayStatus
	if d.config.Gateways != nil {
		all = d.config.Gateways.Statuses()
	}
	return only(all, func(s protocol.GatewayStatus) bool { return caller.Sees(s.Stream) })
}

func (d *Door) listTransports(c *call) error {
	if err := c.check(CanRead, ""); err != nil {
		return err
	}
	return c.reply(d.destinations(c.caller))
}

func (d *Door) listGateways(c *call) error {
	if err := c.check(CanRead, ""); err != nil {
		return err
	}
	return c.reply(d.gateways(c.caller))
}

func (d *Door) gateway(c *call) (protocol.GatewayStatus, error) {
	name := c.gin.Param("name")
	for _, s := range d.gateways(c.caller) {
		if s.Name == name {
			return s, nil
		}
	}
	return protocol.GatewayStatus{}, refuse(protocol.CodeNotFound, "there is no gateway %.64q on this node", name)
}

// controlGateway returns a handler that acts on a gateway, and replies with its status.
func (d *Door) controlGateway(act func(Gateways, string) error) func(*call) error {
	return func(c *call) error {
		if !c.caller.Can(CanAdmin) { // it need not reach every stream, only the gateway's
			return c.caller.May(CanAdmin, "")
		}
		if err := c.checkParameters(); err != nil {
			return err
		}
		s, err := d.gateway(c)
		if err != nil {
			return err
		}
		if err := act(d.config.Gateways, s.Name); err != nil {
			return err
		}
		if s, err = d.gateway(c); err != nil {
			return err
		}
		return c.reply(s)
	}
}

func (d *Door) drain(c *call) error {
	if err := c.check(CanAdmin, ""); err != nil {
		return err
	}
	d.log.Info("draining, as asked over HTTP", "principal", c.caller.Name())
	d.engine.Drain()
	writeJSON(c.gin, http.StatusAccepted, map[string]string{"status": "draining"})
	return nil
}

func alive(c *gin.Context) { writeJSON(c, http.StatusOK, map[string]string{"status": "alive"}) }

func (d *Door) ready(c *gin.Context) {
	err := d.engine.Ready()
	if err == nil {
		writeJSON(c, http.StatusOK, map[string]string{"status": "ready"})
		return
	}
	cause := protocol.AsProblem(err, protocol.CodeUnavailable)
	if d.anyone == nil { // the caller has shown no token, and the message may name paths
		cause = protocol.Problem{Code: cause.Code, Message: "the server takes no requests now: /v1/status says why"}
	}
	writeErrors(c, http.StatusServiceUnavailable, []protocol.Problem{cause})
}
