package rig

import (
	"net"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPortStaysClaimedAndFreeToListenOn(t *testing.T) {
	address := loopback(FreePort(t))
	runtime.GC()
	_, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", address)
	require.ErrorIs(t, err, syscall.EADDRINUSE)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	require.NoError(t, err)
	require.NoError(t, listener.Close())
}
