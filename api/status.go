package api

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"headgate/api/peers"
	"headgate/protocol"
)

// nodeStatus is the reply to GET /v1/status.
type nodeStatus struct {
	Node         string                       `json:"node"`
	Version      string                       `json:"version"`
	Started      time.Time                    `json:"started_at"`
	Ready        bool                         `json:"ready"`
	Cause        *protocol.Problem            `json:"cause,omitempty"`
	Nodes        []protocol.NodeStatus        `json:"nodes,omitempty"`
	Unanswered   []string                     `json:"unanswered,omitempty"`
	Destinations []protocol.DestinationStatus `json:"destinations"`
	Gateways     []protocol.GatewayStatus     `json:"gateways"`
}

func (s *nodeStatus) summary() protocol.NodeStatus {
	return protocol.NodeStatus{Node: s.Node, Version: s.Version, Started: s.Started, Ready: s.Ready, Cause: s.Cause}
}

func (s *nodeStatus) addPeers(answers []peers.Answer[nodeStatus]) {
	s.Nodes, s.Unanswered = []protocol.NodeStatus{s.summary()}, unanswered(answers)
	for _, answer := range answers {
		other := answer.Value
		if answer.Err != nil {
			other = nodeStatus{Node: answer.Node, Cause: protocol.Problemf(codeUnanswered, "%v", answer.Err)}
		}
		s.Nodes = append(s.Nodes, other.summary())
		s.Destinations, s.Gateways = append(s.Destinations, other.Destinations...), append(s.Gateways, other.Gateways...)
	}
	slices.SortStableFunc(s.Nodes, func(a, b protocol.NodeStatus) int { return strings.Compare(a.Node, b.Node) })
	sortDestinations(s.Destinations)
	sortGateways(s.Gateways)
}

// These make a list the same whichever node a balancer picks.

func sortDestinations(list []protocol.DestinationStatus) {
	slices.SortStableFunc(list, func(a, b protocol.DestinationStatus) int { return strings.Compare(a.Node, b.Node) })
}

func sortGateways(list []protocol.GatewayStatus) {
	slices.SortStableFunc(list, func(a, b protocol.GatewayStatus) int { return strings.Compare(a.Node, b.Node) })
}

func (d *Door) status(c *call) error {
	all := c.spansNodes()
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
	if all {
		s.addPeers(askPeers[nodeStatus](c))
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
	all := c.spansNodes()
	if err := c.check(CanRead, ""); err != nil {
		return err
	}
	list := d.destinations(c.caller)
	if all {
		list = withPeers(c, list)
		sortDestinations(list)
	}
	return c.reply(list)
}

func (d *Door) listGateways(c *call) error {
	all := c.spansNodes()
	if err := c.check(CanRead, ""); err != nil {
		return err
	}
	list := d.gateways(c.caller)
	if all {
		list = withPeers(c, list)
		sortGateways(list)
	}
	return c.reply(list)
}

func (d *Door) gateway(c *call) (protocol.GatewayStatus, error) {
	name := c.gin.Param("name")
	for _, s := range d.gateways(c.caller) {
		if s.Name == name {
			return s, nil
		}
	}
	return protocol.GatewayStatus{}, refuse(protocol.CodeNotFound, "there is no gateway %.64q", name)
}

// controlled is the reply to a pause or a resume.
type controlled struct {
	protocol.GatewayStatus
	Unanswered []string `json:"unanswered,omitempty"`
}

// controlGateway returns a handler that acts on a gateway wherever it runs, and replies with its
// status on one of those nodes.
func (d *Door) controlGateway(act func(Gateways, string) error) func(*call) error {
	return func(c *call) error {
		all := c.spansNodes()
		if !c.caller.Can(CanAdmin) { // it need not reach every stream, only the gateway's
			return c.caller.May(CanAdmin, "")
		}
		if err := c.checkParameters(); err != nil {
			return err
		}
		s, err := d.gateway(c)
		if err == nil {
			if err := act(d.config.Gateways, s.Name); err != nil {
				return err
			}
			s, err = d.gateway(c)
		}
		var silent []string
		if all {
			answers := askPeers[protocol.GatewayStatus](c)
			silent = unanswered(answers)
			for _, answer := range answers {
				if err != nil && answer.Err == nil {
					s, err = answer.Value, nil
				}
			}
		}
		if err != nil {
			return notAnywhere(err, silent, "the gateway")
		}
		return c.reply(controlled{s, silent})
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
