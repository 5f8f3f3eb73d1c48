package tlsconf_test

import (
	"crypto/tls"
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/internal/tlsconf"
	"headgate/protocol"
	"headgate/tests/rig"
)

func TestAbsentEntryMeansNoTLSAndEmptyMeansTheSystemsAuthorities(t *testing.T) {
	config, err := (*tlsconf.Client)(nil).Load(protocol.Env{})
	require.NoError(t, err)
	require.Nil(t, config)

	config, err = new(tlsconf.Client).Load(protocol.Env{})
	require.NoError(t, err)
	require.Nil(t, config.RootCAs)
	require.False(t, config.InsecureSkipVerify)
}

func TestFilesBesideTheConfigMakeAMutualHandshake(t *testing.T) {
	certs := rig.Certificates(t)
	client := tlsconf.Client{CAFile: filepath.Base(certs.CAFile), CertFile: certs.CertFile, KeyFile: filepath.Base(certs.KeyFile), ServerName: "localhost"}
	config, err := client.Load(protocol.Env{Dir: filepath.Dir(certs.CAFile)})
	require.NoError(t, err)

	near, far := net.Pipe()
	defer near.Close()
	defer far.Close()
	served := make(chan error, 1)
	go func() {
		served <- tls.Server(far, &tls.Config{
			Certificates: config.Certificates, ClientCAs: config.RootCAs, ClientAuth: tls.RequireAndVerifyClientCert, SessionTicketsDisabled: true,
		}).HandshakeContext(t.Context())
	}()
	require.NoError(t, tls.Client(near, config).HandshakeContext(t.Context()))
	require.NoError(t, <-served)
}

func TestErrorsNameTheOption(t *testing.T) {
	certs := rig.Certificates(t)
	for want, client := range map[string]tlsconf.Client{
		"tls.ca_file: open":          {CAFile: filepath.Join(t.TempDir(), "absent")},
		"holds no PEM certificate":   {CAFile: certs.KeyFile},
		"tls.key_file: is needed":    {CertFile: certs.CertFile},
		"tls.cert_file: is needed":   {KeyFile: certs.KeyFile},
		"private key does not match": {CertFile: certs.CAFile, KeyFile: certs.KeyFile},
	} {
		_, err := client.Load(protocol.Env{})
		require.ErrorContains(t, err, want)
	}
}
