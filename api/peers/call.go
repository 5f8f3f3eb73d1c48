package peers

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"headgate/protocol"
)

// The routes that only nodes call. Prefix also leads the /v1 routes that a node answers for itself.
const (
	Prefix     = "/peer"
	HelloPath  = "/v1/hello"
	KeysPath   = "/v1/keys"
	SubmitPath = "/v1/submit"
)

// The token never travels. Each side signs what it says of itself, so that a stranger at an
// address that a node has left learns nothing, and cannot pass for a node. A call is signed for
// one process, and a reply for one call.
const (
	claimsHeader    = "Headgate-Peer"
	signatureHeader = "Headgate-Peer-Signature"
)

func (s *Set) sign(parts ...string) string {
	mac := hmac.New(sha256.New, []byte(s.config.Token))
	fmt.Fprintf(mac, "%q", parts)
	return hex.EncodeToString(mac.Sum(nil))
}

// verify returns the claims in h, if they are signed together with what they are about.
func (s *Set) verify(h http.Header, about ...string) (url.Values, bool) {
	text := h.Get(claimsHeader)
	if !hmac.Equal([]byte(h.Get(signatureHeader)), []byte(s.sign(append(about, text)...))) {
		return nil, false
	}
	claims, err := url.ParseQuery(text)
	return claims, err == nil
}

func (s *Set) claim(h http.Header, claims url.Values, about ...string) {
	text := claims.Encode()
	h.Set(claimsHeader, text)
	h.Set(signatureHeader, s.sign(append(about, text)...))
}

// The errors of [Set.Accept]. The caller must be answered with 401 and 421.
var (
	ErrStranger    = errors.New("the call is not signed with this node's peer_token")
	ErrMisdirected = errors.New("the call is for another process")
)

// Accept checks that a call comes from a node, signs the reply, and returns [Call.Caller].
func (s *Set) Accept(w http.ResponseWriter, r *http.Request) (caller string, err error) {
	claims, ok := s.verify(r.Header, "call", r.Method, r.RequestURI)
	if !ok {
		return "", ErrStranger
	}
	s.claim(w.Header(), url.Values{"node": {s.config.Node}, "instance": {s.instance}}, "reply", r.Header.Get(signatureHeader))
	if claims.Get("to") != s.instance {
		return "", ErrMisdirected
	}
	// A new node may take idempotency keys before this one's config or DNS has it.
	if from, ok := baseURL(claims.Get("url")); ok {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.answering(nil, func(p *Peer) bool { return p.instance == claims.Get("instance") }) {
			s.add(from)
		}
	}
	return claims.Get("caller"), nil
}

// Call is one call to a node.
type Call struct {
	Method string
	Path   string // after [Prefix], with its query
	Caller string // on whose behalf it is made
	Body   []byte
}

// Call returns the node's reply, of any status. It takes as long as ctx allows, but it and the
// reply's body fail if the node stops answering greetings.
func (p *Peer) Call(ctx context.Context, call Call) (*http.Response, error) {
	p.set.mu.Lock()
	line, fault, instance, redundant := p.line, p.fault, p.instance, p.redundant()
	p.set.mu.Unlock()
	switch {
	case redundant:
		return nil, unsent{ErrRedundant}
	case line.Err() != nil:
		return nil, unsent{cmp.Or(fault, context.Cause(line))}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(line, func() { cancel(context.Cause(line)) })
	end := func() { stop(); cancel(nil) }
	response, err := p.exchange(ctx, instance, call)
	if err != nil {
		end()
		return nil, p.explain(err)
	}
	response.Body = endingBody{response.Body, end}
	return response, nil
}

func (p *Peer) explain(err error) error {
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	if p.redundant() {
		return errors.Join(err, ErrRedundant)
	}
	return err
}

type endingBody struct {
	io.ReadCloser
	end func()
}

func (b endingBody) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}

// unsent is the error of a call that the node has certainly not acted on.
type unsent struct{ error }

func (u unsent) Unwrap() error { return u.error }

// Unsent reports whether a failed call has certainly had no effect.
func Unsent(err error) bool {
	_, ok := errors.AsType[unsent](err)
	return ok
}

// exchange calls a process, and then the one that is there if that is another.
func (p *Peer) exchange(ctx context.Context, instance string, call Call) (*http.Response, error) {
	for range 2 {
		response, claims, err := p.roundTrip(ctx, instance, call)
		if err != nil {
			if ctx.Err() == nil {
				p.set.mu.Lock()
				p.fail(err)
				p.set.mu.Unlock()
			}
			return nil, err
		}
		instance = claims.Get("instance")
		err = p.meet(claims.Get("node"), instance)
		if response.StatusCode != http.StatusMisdirectedRequest {
			return response, nil
		}
		if response.Body.Close(); err != nil {
			return nil, unsent{err}
		}
	}
	return nil, unsent{errors.New("each call reaches another process: name the nodes as peers, not their load balancer")}
}

func (p *Peer) roundTrip(ctx context.Context, instance string, call Call) (*http.Response, url.Values, error) {
	s := p.set
	request, err := http.NewRequestWithContext(ctx, call.Method, p.url+Prefix+call.Path, bytes.NewReader(call.Body))
	if err != nil {
		return nil, nil, unsent{err}
	}
	s.mu.Lock()
	claims := url.Values{"instance": {s.instance}, "url": {s.ownURL}, "to": {instance}, "caller": {call.Caller}}
	s.mu.Unlock()
	claims.Set("nonce", rand.Text())
	s.claim(request.Header, claims, "call", call.Method, request.URL.RequestURI())
	if call.Path == KeysPath {
		request.Header["Idempotency-Key"] = nil // lets net/http repeat it on a connection that went stale
	}

	response, err := s.client.Do(request)
	if err != nil {
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err // without the URL, whose query is a user's
		}
		if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
			err = unsent{err}
		}
		return nil, nil, err
	}
	claims, ok := s.verify(response.Header, "reply", request.Header.Get(signatureHeader))
	if ok && protocol.CheckStream(claims.Get("node")) == nil {
		return response, claims, nil
	}
	response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized {
		return nil, nil, unsent{errors.New("it has another peer_token")}
	}
	return nil, nil, fmt.Errorf("it answers %d, and not as a node with peers and this peer_token", response.StatusCode)
}
