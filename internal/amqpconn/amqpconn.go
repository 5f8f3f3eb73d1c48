// Package amqpconn connects to an AMQP 1.0 broker and names its queues and topics as JMS clients
// do. The amqp transport and gateway share it.
package amqpconn

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/Azure/go-amqp"

	"headgate/internal/tlsconf"
	"headgate/protocol"
)

// Timeout bounds connecting, and attaching a link.
const Timeout = 10 * time.Second

// farewell bounds the wait for a broker to end a session.
const farewell = 2 * time.Second

// KeyProperty is the application property that holds a record's key.
const KeyProperty = "headgate-key"

// Options says how to reach a broker.
type Options struct {
	URL      string          `json:"url"`
	Username string          `json:"username"`
	Password string          `json:"password"`
	TLS      *tlsconf.Client `json:"tls"`
}

// Check returns what is wrong with the options. It never quotes the URL, which may hold a password.
func (o *Options) Check(env protocol.Env) error {
	u, err := url.Parse(o.URL)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "amqp" && u.Scheme != "amqps":
		return protocol.OptionError("url", "expected amqp://HOST:PORT, or amqps://HOST:PORT for TLS")
	case o.TLS != nil && u.Scheme != "amqps":
		return protocol.OptionError("tls", "has no effect unless the url starts with amqps://")
	case u.User != nil && o.Username != "":
		return protocol.OptionError("username", "the url already names a user")
	case o.Password != "" && o.Username == "":
		return protocol.OptionError("username", "a password needs a username")
	}
	_, err = o.TLS.Load(env)
	return err
}

// Conn is a connection with one session.
type Conn struct {
	*amqp.Conn
	Session *amqp.Session
}

// Dial connects. To a JMS broker, containerID is the client id; if it is empty, a random one is used.
func (o *Options) Dial(ctx context.Context, env protocol.Env, containerID string) (*Conn, error) {
	options := &amqp.ConnOptions{ContainerID: containerID, SASLType: amqp.SASLTypeAnonymous()}
	if o.Username != "" {
		options.SASLType = amqp.SASLTypePlain(o.Username, o.Password)
	}
	var err error
	if options.TLSConfig, err = o.TLS.Load(env); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	conn, err := amqp.Dial(ctx, o.URL, options)
	if err != nil {
		return nil, fmt.Errorf("connect to the AMQP broker: %w", err)
	}
	session, err := conn.NewSession(ctx, nil)
	if err != nil {
		_ = conn.Close() // which fails for the same cause
		return nil, fmt.Errorf("open an AMQP session: %w", err)
	}
	return &Conn{conn, session}, nil
}

// Probe connects and disconnects. It attaches no link, since a broker may create what a link names.
func (o *Options) Probe(ctx context.Context, env protocol.Env) []error {
	conn, err := o.Dial(ctx, env, "")
	if err != nil {
		return []error{err}
	}
	conn.Drop()
	return nil
}

// Drop closes the connection without closing its links, which would end a durable subscription.
// It waits for the broker to end the session: by then that has seen every settlement, and has put
// back what was not settled, ahead of later messages.
func (c *Conn) Drop() {
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	// If either fails the connection is lost, which is all that was wanted.
	_ = c.Session.Close(ctx)
	_ = c.Close()
}

// The kinds of node, as the JMS mapping of AMQP spells their capabilities.
const (
	Queue = "queue"
	Topic = "topic"
)

// Address returns the address of a [Queue] or [Topic], with the prefix that the broker asks for.
func (c *Conn) Address(kind, name string) string {
	prefix, _ := c.Properties()[kind+"-prefix"].(string)
	return prefix + name
}
