// Package tlsconf reads the TLS settings of a connection that Headgate makes.
package tlsconf

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"

	"headgate/protocol"
)

// Client is the `tls` entry of a config. An empty one trusts the system's authorities.
type Client struct {
	CAFile     string `json:"ca_file,omitempty"` // replaces the system's authorities
	CertFile   string `json:"cert_file,omitempty"`
	KeyFile    string `json:"key_file,omitempty"`
	ServerName string `json:"server_name,omitempty"` // the name to expect, if not the address's
}

// Load reads the files. A nil Client means no TLS, and gives nil. Each error is a
// [protocol.OptionError] with a path that starts at "tls".
func (c *Client) Load(env protocol.Env) (*tls.Config, error) {
	if c == nil {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: c.ServerName}
	if err := errors.Join(c.loadAuthorities(env, config), c.loadCertificate(env, config)); err != nil {
		return nil, err
	}
	return config, nil
}

func (c *Client) loadAuthorities(env protocol.Env, into *tls.Config) error {
	if c.CAFile == "" {
		return nil
	}
	text, err := os.ReadFile(env.Path(c.CAFile))
	if err != nil {
		return protocol.OptionError("tls.ca_file", "%v", err)
	}
	into.RootCAs = x509.NewCertPool()
	if !into.RootCAs.AppendCertsFromPEM(text) {
		return protocol.OptionError("tls.ca_file", "%s holds no PEM certificate", c.CAFile)
	}
	return nil
}

func (c *Client) loadCertificate(env protocol.Env, into *tls.Config) error {
	switch {
	case c.CertFile == "" && c.KeyFile == "":
		return nil
	case c.KeyFile == "":
		return protocol.OptionError("tls.key_file", "is needed with cert_file")
	case c.CertFile == "":
		return protocol.OptionError("tls.cert_file", "is needed with key_file")
	}
	pair, err := tls.LoadX509KeyPair(env.Path(c.CertFile), env.Path(c.KeyFile))
	if err != nil {
		return protocol.OptionError("tls.cert_file", "%v", err)
	}
	into.Certificates = []tls.Certificate{pair}
	return nil
}
