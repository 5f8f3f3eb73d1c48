package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

// conn is one connection to a broker. It holds the socket, which sarama does not give out, so
// that a call can be cancelled and a dead peer seen before anything is sent. It never reconnects.
type conn struct {
	broker *sarama.Broker
	socket *net.TCPConn
	opened time.Time
}

// dial connects and logs in.
func dial(ctx context.Context, addr string, shared *sarama.Config) (*conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, shared.Net.DialTimeout, errSilent)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &conn{broker: sarama.NewBroker(addr), socket: socket.(*net.TCPConn), opened: time.Now()}
	config := *shared
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, dialed{socket}
	err = c.call(ctx, func(b *sarama.Broker) error {
		if err := b.Open(&config); err != nil {
			return err
		}
		_, err := b.Connected()
		return err
	})
	if err != nil {
		return nil, hintAtSecurity(err)
	}
	return c, nil
}

// hintAtSecurity explains a hang-up on a new connection, which is all that a broker says to a
// client that lacks TLS or a login.
func hintAtSecurity(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it hung up at once; check that tls and sasl match its listener", err)
	}
	return err
}

var errSilent = errors.New("no answer in time")

// dialed hands sarama a socket that is already connected.
type dialed struct{ socket net.Conn }

func (d dialed) Dial(string, string) (net.Conn, error) { return d.socket, nil }

// call makes requests until ctx ends. An error closes the connection.
func (c *conn) call(ctx context.Context, requests func(*sarama.Broker) error) error {
	stop := context.AfterFunc(ctx, c.close)
	err := requests(c.broker)
	if interrupted := !stop(); interrupted && err != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		c.close()
		return fmt.Errorf("broker %s: %w", c.broker.Addr(), err)
	}
	return nil
}

// alive reports whether the connection is open at both ends, as far as this host knows.
func (c *conn) alive() bool { return c != nil && quiet(c.socket) }

func (c *conn) close() {
	if c != nil {
		_ = c.socket.Close() // ends the request under way, which holds the broker's lock
		_ = c.broker.Close()
	}
}

// conns is the connections that one goroutine keeps, by address.
type conns map[string]*conn

// get returns a live connection, dialling if need be.
func (cs conns) get(ctx context.Context, addr string, config *sarama.Config) (*conn, error) {
	if c := cs[addr]; c.alive() {
		return c, nil
	}
	cs[addr].close()
	delete(cs, addr)
	c, err := dial(ctx, addr, config)
	if err == nil {
		cs[addr] = c
	}
	return c, err
}

// keepOnly closes the connections to other addresses.
func (cs conns) keepOnly(addrs []string) {
	maps.DeleteFunc(cs, func(addr string, c *conn) bool {
		if slices.Contains(addrs, addr) {
			return false
		}
		c.close()
		return true
	})
}

// each runs do(0) to do(n-1) at once, the first of them on the caller's goroutine.
func each(n int, do func(i int)) {
	if n == 1 {
		do(0)
		return
	}
	var group sync.WaitGroup
	defer group.Wait()
	for i := n - 1; i > 0; i-- {
		group.Go(func() { do(i) })
	}
	if n > 0 {
		do(0)
	}
}
