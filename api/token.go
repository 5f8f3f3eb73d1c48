package api

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"headgate/protocol"
)

// Scope is a kind of thing that a token can do.
type Scope string

// The scopes. CanAdmin includes the others.
const (
	CanIngest Scope = "ingest" // send and validate records, and look up those requests
	CanDelete Scope = "delete" // send tombstones
	CanRead   Scope = "read"   // see records, requests, dead letters, schemas and status
	CanAdmin  Scope = "admin"  // change schemas, ingestors, gateways and dead letters; drain
)

// Token is a secret, and what its holder may do.
type Token struct {
	Name  string  `json:"name"`
	Token string  `json:"token"`
	Can   []Scope `json:"can"`
	// Streams are patterns that bound what the token sends and sees. Nil means every stream.
	Streams  []string `json:"streams,omitempty"`
	Defaults Defaults `json:"defaults,omitzero"`
	// Origins are patterns for the other sites whose pages may use the token.
	Origins []string `json:"origins,omitempty"`
	// Rate bounds requests a second, and Burst those at one moment: a second's worth unless set.
	Rate  float64 `json:"rate,omitempty"`
	Burst int     `json:"burst,omitempty"`
	// HMAC, if set, makes the token good only together with a signature of the body.
	HMAC *HMAC `json:"hmac,omitempty"`
}

// HMAC describes how a webhook's sender signs its bodies. The defaults are GitHub's.
type HMAC struct {
	Secret    string `json:"secret"`
	Header    string `json:"header,omitempty"`    // X-Hub-Signature-256 unless set
	Algorithm string `json:"algorithm,omitempty"` // sha256 unless set, or sha512
	Encoding  string `json:"encoding,omitempty"`  // hex unless set, or base64
}

// String returns the token's name, so that printing a config shows no secret.
func (t Token) String() string { return t.Name }

// LogValue returns the token's name, so that logging it shows no secret.
func (t Token) LogValue() slog.Value { return slog.StringValue(t.Name) }

// Check returns every fault, each as a [protocol.Problem] whose Path is the field.
func (t Token) Check() error { return t.check("") }

func (t Token) check(prefix string) error {
	var errs []error
	fault := func(path, format string, args ...any) {
		errs = append(errs, protocol.OptionError(prefix+path, format, args...))
	}
	if err := protocol.CheckStream(t.Name); err != nil {
		fault("name", "%v", err)
	}
	if t.Token == "" || strings.ContainsFunc(t.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		fault("token", "must be printable ASCII without spaces, such as the output of `openssl rand -hex 24`")
	}
	if len(t.Can) == 0 {
		fault("can", "must list some of ingest, delete, read, admin")
	}
	for i, scope := range t.Can {
		if !slices.Contains([]Scope{CanIngest, CanDelete, CanRead, CanAdmin}, scope) {
			fault(fmt.Sprintf("can[%d]", i), "%q is not one of ingest, delete, read, admin", scope)
		} else if t.HMAC != nil && scope != CanIngest {
			fault(fmt.Sprintf("can[%d]", i), "a token with hmac can only ingest, since a signature covers only a body")
		}
	}
	if t.Streams != nil && len(t.Streams) == 0 || slices.Contains(t.Streams, "") {
		fault("streams", "must list patterns such as \"web.*\"; leave it out to allow every stream")
	}
	for i, origin := range t.Origins {
		if u, err := url.Parse(strings.ReplaceAll(origin, "*", "0")); origin != "*" && (err != nil || u.Host == "" || u.Path != "") {
			fault(fmt.Sprintf("origins[%d]", i), "%q is not an origin such as https://app.example.com, with no path", origin)
		}
	}
	if t.Rate < 0 {
		fault("rate", "must not be negative")
	}
	if t.Burst < 0 || t.Burst > 0 && t.Rate == 0 {
		fault("burst", "must be positive, and needs a rate")
	}
	if h := t.HMAC; h != nil {
		if h.Secret == "" {
			fault("hmac.secret", "is required")
		}
		if h.hash() == nil {
			fault("hmac.algorithm", "%q is not one of sha256, sha512", h.Algorithm)
		}
		if h.decoder() == nil {
			fault("hmac.encoding", "%q is not one of hex, base64", h.Encoding)
		}
	}
	return errors.Join(append(errs, t.Defaults.check(prefix+"defaults."))...)
}

// CheckTokens is [Token.Check] on a list, with paths such as "tokens[1].can". It also refuses a
// name or a secret that comes twice.
func CheckTokens(tokens []Token) error {
	var errs []error
	for i, t := range tokens {
		prefix := fmt.Sprintf("tokens[%d].", i)
		errs = append(errs, t.check(prefix))
		for _, earlier := range tokens[:i] {
			if earlier.Name == t.Name {
				errs = append(errs, protocol.OptionError(prefix+"name", "another token is named %q", t.Name))
			} else if earlier.Token == t.Token && t.Token != "" {
				errs = append(errs, protocol.OptionError(prefix+"token", "the token %q has the same secret", earlier.Name))
			}
		}
	}
	return errors.Join(errs...)
}

func (h *HMAC) hash() func() hash.Hash {
	switch h.Algorithm {
	case "", "sha256":
		return sha256.New
	case "sha512":
		return sha512.New
	}
	return nil
}

func (h *HMAC) decoder() func(string) ([]byte, error) {
	switch h.Encoding {
	case "", "hex":
		return hex.DecodeString
	case "base64":
		return base64.StdEncoding.DecodeString
	}
	return nil
}

// verify checks the signature of a body as it was sent.
func (h *HMAC) verify(header http.Header, body []byte) *Refusal {
	name := cmp.Or(h.Header, "X-Hub-Signature-256")
	text := header.Get(name)
	if text == "" {
		return refuse(codeBadSignature, "this token needs the body's signature in the %s header", name)
	}
	given, err := h.decoder()(strings.TrimPrefix(text, cmp.Or(h.Algorithm, "sha256")+"="))
	mac := hmac.New(h.hash(), []byte(h.Secret))
	mac.Write(body)
	if err != nil || !hmac.Equal(given, mac.Sum(nil)) {
		return refuse(codeBadSignature, "the signature in the %s header does not match the body", name)
	}
	return nil
}
