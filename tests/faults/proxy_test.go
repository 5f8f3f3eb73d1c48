package faults

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

const produceAPI, metadataAPI = 0, 3

// proxy stands between a client and the brokers of a test's own cluster. It puts its addresses in
// place of theirs in metadata, so that every connection goes through it.
type proxy struct {
	brokers []string
	ports   [][2][]byte // each broker's host and port as on the wire, and the proxy's

	shut      atomic.Bool  // connections are cut, as in an outage
	dropEvery atomic.Int64 // if not 0, one in so many replies to Produce is lost with its connection
	replies   atomic.Int64
	dropped   atomic.Int64
	turns     atomic.Pointer[chan struct{}] // if set, each Produce waits to receive from it
	producing sync.RWMutex                  // read-locked while a Produce is on its way
}

// cut begins an outage, and returns once no Produce is left on its way.
func (p *proxy) cut() {
	p.producing.Lock()
	defer p.producing.Unlock()
	p.shut.Store(true)
}

func newProxy(t *testing.T, brokers []string) *proxy {
	p := &proxy{}
	onWire := func(address string) []byte {
		a := netip.MustParseAddrPort(address)
		return binary.BigEndian.AppendUint32([]byte(a.Addr().String()), uint32(a.Port()))
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, broker := range brokers {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		p.brokers = append(p.brokers, listener.Addr().String())
		p.ports = append(p.ports, [2][]byte{onWire(broker), onWire(listener.Addr().String())})
		defer running.Go(func() { // once every address is known
			for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
				running.Go(func() { p.relay(t.Context(), client, broker) })
			}
		})
	}
	return p
}

// relay carries one request and its reply at a time.
func (p *proxy) relay(ctx context.Context, client net.Conn, address string) {
	defer client.Close()
	broker, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	defer broker.Close()
	defer context.AfterFunc(ctx, func() { _, _ = client.Close(), broker.Close() })()
	for {
		request, ok := readFrame(client)
		if !ok {
			return
		}
		response, ok := p.carry(ctx, broker, request)
		if !ok {
			return
		}
		if _, err := client.Write(response); err != nil {
			return
		}
	}
}

// carry returns the broker's reply, or false if the connection is to be lost.
func (p *proxy) carry(ctx context.Context, broker net.Conn, request []byte) ([]byte, bool) {
	api := binary.BigEndian.Uint16(request[4:])
	if api == produceAPI {
		if turns := p.turns.Load(); turns != nil {
			select {
			case <-*turns:
			case <-ctx.Done():
			}
		}
		p.producing.RLock()
		defer p.producing.RUnlock()
	}
	if p.shut.Load() {
		return nil, false
	}
	if _, err := broker.Write(request); err != nil {
		return nil, false
	}
	response, ok := readFrame(broker)
	if !ok {
		return nil, false
	}
	switch api {
	case metadataAPI:
		for _, port := range p.ports {
			response = bytes.ReplaceAll(response, port[0], port[1])
		}
	case produceAPI:
		if every := p.dropEvery.Load(); every > 0 && p.replies.Add(1)%every == 0 {
			p.dropped.Add(1)
			return nil, false
		}
	}
	return response, true
}

func readFrame(conn net.Conn) ([]byte, bool) {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(conn, frame); err != nil {
		return nil, false
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
	_, err := io.ReadFull(conn, frame[4:])
	return frame, err == nil
}
