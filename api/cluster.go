package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"headgate/api/peers"
	"headgate/protocol"
)

const (
	// unansweredHeader names the nodes that a reply does not cover.
	unansweredHeader = "Headgate-Unanswered"
	// peerPatience bounds a read of another node's state.
	peerPatience = 10 * time.Second
)

// mountPeers serves the other nodes.
func (d *Door) mountPeers() {
	r := d.router.Group(peers.Prefix)
	d.mountShared(r, d.handlePeer)
	r.GET(peers.HelloPath, d.handlePeer(func(*call) error { return nil }))
	r.POST(peers.KeysPath, d.handlePeer(d.answerKeys))
	r.POST(peers.SubmitPath, d.handlePeer(d.takeForwarded))
}

// handlePeer is handle for a call from another node, which has checked its caller's secret and
// rate, and passes on only the name and the bounds. Such a call goes no further.
func (d *Door) handlePeer(handler func(*call) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		bounds, err := d.config.Peers.Accept(c.Writer, c.Request)
		var token Token
		switch {
		case errors.Is(err, peers.ErrMisdirected):
			c.Status(http.StatusMisdirectedRequest)
			return
		case err != nil:
			refusal := refuse(codeUnauthorized, "%v", err)
			d.count(refusal)
			refusal.Write(c)
			return
		case bounds != "":
			err = json.Unmarshal([]byte(bounds), &token)
		}
		if err == nil {
			k := d.newCall(c, newCaller(token, Defaults{}))
			k.fromPeer = true
			err = handler(k)
		}
		if err != nil {
			fail(c, err)
		}
	}
}

// bounds describes the caller to another node, without its secret.
func (c *Caller) bounds() string {
	text, _ := json.Marshal(Token{Name: c.token.Name, Can: c.token.Can, Streams: c.token.Streams}) // holds only strings
	return string(text)
}

// spansNodes reads the parameter local, and reports whether the call is for all nodes.
func (c *call) spansNodes() bool {
	return !c.flag("local") && !c.fromPeer && c.door.config.Peers != nil
}

// relay makes the same call to another node, and returns the body of its 200. Any other reply
// is a [*Refusal].
func (c *call) relay(ctx context.Context, p *peers.Peer) (io.ReadCloser, error) {
	query := maps.Clone(c.query)
	delete(query, "token")
	response, err := p.Call(ctx, peers.Call{
		Method: c.gin.Request.Method, Path: c.gin.Request.URL.EscapedPath() + "?" + query.Encode(), Caller: c.caller.bounds(),
	})
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, refusalIn(response)
	}
	return response.Body, nil
}

func refusalIn(response *http.Response) *Refusal {
	var body errorBody
	if json.NewDecoder(response.Body).Decode(&body) != nil || len(body.Errors) == 0 {
		body.Errors = []protocol.Problem{{Code: protocol.CodeInternal, Message: fmt.Sprintf("it answers %d", response.StatusCode)}}
	}
	return &Refusal{response.StatusCode, body.Errors[0]}
}

func relayJSON[T any](ctx context.Context, c *call, p *peers.Peer) (value T, err error) {
	body, err := c.relay(ctx, p)
	if err != nil {
		return value, err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	return value, err
}

// askPeers makes a quick call to every other node, and names those that fail it in the header.
func askPeers[T any](c *call) []peers.Answer[T] {
	ctx, cancel := context.WithTimeout(c.gin.Request.Context(), peerPatience)
	defer cancel()
	return askPeersUntil[T](ctx, c)
}

func askPeersUntil[T any](ctx context.Context, c *call) []peers.Answer[T] {
	answers := peers.Ask(c.door.config.Peers, func(p *peers.Peer) (T, error) { return relayJSON[T](ctx, c, p) })
	setUnanswered(c.gin, unanswered(answers))
	return answers
}

// withPeers appends the items of the other nodes to this one's.
func withPeers[T any](c *call, items []T) []T {
	for _, answer := range askPeers[[]T](c) {
		items = append(items, answer.Value...)
	}
	return items
}

// unanswered names the nodes that failed a call. To say that a thing is not there is an answer.
func unanswered[T any](answers []peers.Answer[T]) (nodes []string) {
	for _, answer := range answers {
		if answer.Err != nil && !isNotFound(answer.Err) {
			nodes = append(nodes, answer.Node)
		}
	}
	return slices.Compact(nodes) // a node may have two addresses
}

func isNotFound(err error) bool { return refusalOf(err).Code == protocol.CodeNotFound }

func setUnanswered(c *gin.Context, nodes []string) {
	c.Header(unansweredHeader, strings.Join(nodes, ", "))
}

// notAnywhere is the error for a thing that no node has shown. It is not missing while some
// node has not answered.
func notAnywhere(missing error, silent []string, what string) error {
	if len(silent) == 0 {
		return missing
	}
	return refuse(protocol.CodeUnavailable, "%s may be on a node that does not answer: %s", what, strings.Join(silent, ", "))
}
