package schemas

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"headgate/protocol"
)

// outside is franz-go's fake registry, behind TLS and a password. Its network is in memory, so on
// the clock of a bubble no call is late and no poll comes unasked.
type outside struct {
	*srfake.Registry
	t      *testing.T
	calls  atomic.Int64
	status atomic.Int64 // if set, the answer to every call
}

func startOutside(t *testing.T) (testNode, *outside) {
	o := &outside{Registry: srfake.NewRegistry(), t: t}
	server := httptest.NewTestServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.calls.Add(1)
		if user, password, _ := r.BasicAuth(); user != "ann" || password != "secret" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if status := int(o.status.Load()); status != 0 {
			w.WriteHeader(status)
			fmt.Fprintf(w, `{"error_code":%d,"message":"no"}`, status)
		} else {
			o.Handler().ServeHTTP(w, r)
		}
	}))
	dialTLS := server.Client().Transport.(*http.Transport).DialTLSContext
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	r, err := NewRemoteRegistry(RemoteConfig{URL: "https://127.0.0.1/", Username: "ann", Password: "secret", TLS: &tls.Config{RootCAs: roots}}, discard)
	require.NoError(t, err)
	r.backend.(*cache).transport.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dialTLS(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return conn.(*tls.Conn).NetConn(), nil // the handshake is the registry's own
	}
	t.Cleanup(r.Close)
	return testNode{Registry: r, t: t}, o
}

// add registers a schema behind Headgate's back.
func (o *outside) add(subject, text string, references ...sr.SchemaReference) int {
	id, _, err := o.RegisterSchema(subject, sr.Schema{Schema: text, References: references})
	require.NoError(o.t, err)
	return id
}

func TestCachedSchemasOutliveTheOutsideRegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, status := range []int{http.StatusInternalServerError, http.StatusUnauthorized, http.StatusNotFound, http.StatusTooManyRequests} {
			n, o := startOutside(t)
			o.add("money", `{"type":"fixed","name":"Money","size":1}`)
			id := o.add("s", withFields("m:Money"), sr.SchemaReference{Name: "Money", Subject: "money", Version: 1})
			o.add("cold", `"int"`)
			require.Equal(t, id, n.resolve("s").ID)

			o.status.Store(int64(status))
			n.backend.(*cache).poll()
			require.False(t, n.Refresh(t.Context(), "s"))
			require.Equal(t, id, n.resolve("s").ID)
			require.JSONEq(t, withFields("m:Money"), n.text(id))
			value, err := n.AppendJSON(t.Context(), nil, []byte{0, 0, 0, 0, byte(id), 'a'})
			require.NoError(t, err)
			require.JSONEq(t, `{"m":"YQ=="}`, string(value))

			_, err = n.Resolve(t.Context(), "cold")
			requireProblem(t, protocol.CodeUnavailable, err)
			require.ErrorContains(t, err, http.StatusText(status))
		}
	})
}

func TestNewOutsideVersionsAreFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, o := startOutside(t)
		o.add("s", withFields("a:string"))
		require.Equal(t, []int{1}, n.candidateVersions("s"))

		o.add("s", withFields("a:int"))
		require.True(t, n.Refresh(t.Context(), "s"))
		require.Equal(t, []int{2}, n.candidateVersions("s"))

		o.add("s", withFields("a:int", "b:int=0"))
		n.backend.(*cache).poll()
		require.Equal(t, []int{3, 2}, n.candidateVersions("s"))

		require.Equal(t, n.add("s", withFields("a:long")), n.resolve("s"))
		_, err := n.Directory().Delete(t.Context(), "s", AllVersions, false)
		require.NoError(t, err)
		_, err = n.Resolve(t.Context(), "s")
		requireProblem(t, protocol.CodeNoSchema, err)
	})
}

func TestBadRequestsDoNotFloodTheOutsideRegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, o := startOutside(t)
		o.add("s", `"int"`)
		n.resolve("s")
		before := o.calls.Load()
		for range 1000 {
			n.Refresh(t.Context(), "s")
			_, err := n.Resolve(t.Context(), "missing")
			requireProblem(t, protocol.CodeNoSchema, err)
		}
		require.LessOrEqual(t, o.calls.Load()-before, int64(4))
		require.Equal(t, n.add("missing", `"long"`), n.resolve("missing"))

		for i := range maxMisses + 1 {
			_, err := n.Resolve(t.Context(), fmt.Sprint("\n", i))
			requireProblem(t, protocol.CodeNoSchema, err)
		}
		require.LessOrEqual(t, len(n.backend.(*cache).misses), maxMisses)
	})
}

func TestSchemaFilesWaitForTheOutsideRegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, o := startOutside(t)
		o.status.Store(http.StatusServiceUnavailable)
		require.NoError(t, n.load("s", `"int"`))
		requireProblem(t, CodeInvalidSchema, n.load("t", `"integer"`))
		n.backend.(*cache).poll()

		o.status.Store(0)
		n.backend.(*cache).poll()
		require.Equal(t, 1, n.resolve("s-value").Version)
	})
}

func TestOutsideURLIsCheckedAndItsPasswordHidden(t *testing.T) {
	_, err := NewRemoteRegistry(RemoteConfig{URL: "ann:secret@localhost:8081"}, discard)
	require.ErrorContains(t, err, "must look like http://host:8081")
	require.NotContains(t, err.Error(), "secret")

	gone := httptest.NewServer(http.NotFoundHandler())
	gone.Close()
	r, err := NewRemoteRegistry(RemoteConfig{URL: "http://ann:secret@" + gone.Listener.Addr().String()}, discard)
	require.NoError(t, err)
	defer r.Close()
	_, err = r.Resolve(t.Context(), "s")
	requireProblem(t, protocol.CodeUnavailable, err)
	require.NotContains(t, err.Error(), "secret")
}

func TestALongListingOfTheOutsideRegistryIsWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, o := startOutside(t)
		const count = 1001
		for i := range count {
			o.add(fmt.Sprint("s", i), `"int"`)
		}
		entries, err := n.Directory().Entries(t.Context(), false, true)
		require.NoError(t, err)
		require.Equal(t, count, len(entries))
	})
}

func TestSubjectsPastTheOutsideRegistrysLimitAreListed(t *testing.T) {
	pages := map[string]string{"0": `["a","b"]`, "2": `["c"]`, "3": `[]`}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, pages[cmp.Or(r.FormValue("offset"), "0")])
	}))
	defer server.Close()
	r, err := NewRemoteRegistry(RemoteConfig{URL: server.URL}, discard)
	require.NoError(t, err)
	defer r.Close()
	subjects, err := r.Subjects(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b", "c"}, subjects)
}

func TestAListingEndsThoughTheRegistryIgnoresOffsets(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "[4,7]") }))
	defer server.Close()
	r, err := NewRemoteRegistry(RemoteConfig{URL: server.URL}, discard)
	require.NoError(t, err)
	defer r.Close()
	ids, err := r.Directory().ReferencedBy(t.Context(), "s", 1)
	require.NoError(t, err)
	require.Equal(t, []int{4, 7}, ids)
}
