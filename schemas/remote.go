package schemas

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"headgate/protocol"
)

const (
	remoteTimeout    = 5 * time.Second
	maxResponseBytes = 32 << 20
	// outagePause is how long calls fail at once after the registry has failed to answer in time.
	outagePause = time.Second
)

// RemoteConfig says how to reach an outside schema registry.
type RemoteConfig struct {
	URL                string // several are separated by commas
	Username, Password string
	TLS                *tls.Config
}

// remote is the [Directory] of an outside registry, with no cache.
type remote struct {
	client    *sr.Client
	transport *http.Transport
	name      string // the URLs without credentials
	log       *slog.Logger
	outage    atomic.Pointer[outage]
}

type outage struct {
	err   error
	until time.Time
}

func newRemote(config RemoteConfig, log *slog.Logger) (*remote, error) {
	var urls, names []string
	for text := range strings.SplitSeq(config.URL, ",") {
		u, err := url.Parse(strings.TrimRight(strings.TrimSpace(text), "/"))
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, errors.New("the schema registry's URL must look like http://host:8081 or https://host")
		}
		urls = append(urls, u.String())
		u.User = nil
		names = append(names, u.String())
	}
	r := &remote{name: strings.Join(names, ","), log: log, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: config.TLS, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 8,
	}}
	options := []sr.ClientOpt{
		sr.URLs(urls...), sr.UserAgent("headgate"),
		sr.HTTPClient(&http.Client{Timeout: remoteTimeout, Transport: boundedTransport{r.transport}}),
	}
	if config.Username != "" || config.Password != "" {
		options = append(options, sr.BasicAuth(config.Username, config.Password))
	}
	var err error
	r.client, err = sr.NewClient(options...)
	return r, err
}

// boundedTransport limits responses, which the client reads whole.
type boundedTransport struct{ http.RoundTripper }

func (t boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponseBytes)
	}
	return response, err
}

// call makes one request. Only the registry's own verdict on it is passed on: a refusal of
// Headgate's credentials, or a 404 from some other server at that address, is not the sender's
// fault, and counts as an outage.
func call[T any](ctx context.Context, r *remote, method, path string, body any, flags ...url.Values) (T, error) {
	var result T
	if o := r.outage.Load(); o != nil && time.Now().Before(o.until) {
		return result, o.err
	}
	query := url.Values{}
	for _, f := range flags {
		maps.Copy(query, f)
	}
	began := time.Now()
	err := r.client.Do(sr.WithParams(ctx, sr.RawParams(query)), method, path, body, &result)
	if reply, ok := errors.AsType[*sr.ResponseError](err); ok {
		if isVerdict(reply) {
			r.recovered()
			return result, Errorf(Number(reply.ErrorCode), "%s", reply.Message)
		}
		err = fmt.Errorf("it answered %d %s: %.200q", reply.StatusCode, http.StatusText(reply.StatusCode), reply.Message)
	}
	if err == nil {
		r.recovered()
		return result, nil
	}
	o := &outage{err: Errorf(Unavailable, "the schema registry at %s is not available: %v", r.name, err)}
	if time.Since(began) >= remoteTimeout {
		o.until = time.Now().Add(outagePause)
	}
	if ctx.Err() == nil && r.outage.Swap(o) == nil {
		r.log.Warn("the schema registry is not available: cached schemas keep working", "error", o.err)
	}
	return result, o.err
}

// list gets all of a listing that Confluent's registry cuts off, without a sign, at a limit that
// its operator may set. It ends at a page that adds nothing, since a registry may ignore the offset.
func list[T any, K comparable](ctx context.Context, r *remote, path string, identify func(T) K, flags ...url.Values) ([]T, error) {
	var all []T
	seen := map[K]bool{}
	for offset := 0; ; {
		page, err := call[[]T](ctx, r, http.MethodGet, path, nil, append(flags, url.Values{"offset": {strconv.Itoa(offset)}})...)
		if err != nil {
			return nil, err
		}
		before := len(all)
		for _, item := range page {
			if id := identify(item); !seen[id] {
				seen[id], all = true, append(all, item)
			}
		}
		if offset += len(page); len(all) == before {
			return all, nil
		}
	}
}

func isVerdict(reply *sr.ResponseError) bool {
	n := Number(reply.ErrorCode)
	switch reply.StatusCode {
	case http.StatusNotFound:
		return n.Status() == reply.StatusCode && n >= SubjectNotFound
	case http.StatusConflict, http.StatusUnprocessableEntity:
		return n.Status() == reply.StatusCode
	}
	return false
}

func (r *remote) recovered() {
	if r.outage.Swap(nil) != nil {
		r.log.Info("the schema registry is available again", "url", r.name)
	}
}

// segment escapes a subject for a path, in which "." and ".." would name other resources.
func segment(subject string) string {
	if subject == "." || subject == ".." {
		return strings.Repeat("%2E", len(subject))
	}
	return url.PathEscape(subject)
}

func versionPath(subject string, version int) string {
	path := "/subjects/" + segment(subject) + "/versions"
	switch version {
	case AllVersions:
		return path
	case Latest:
		return path + "/latest"
	}
	return path + "/" + strconv.Itoa(version)
}

func flag(name string, on bool) url.Values {
	if on {
		return url.Values{name: {"true"}}
	}
	return nil
}

func (r *remote) Subjects(ctx context.Context, deleted bool) ([]string, error) {
	subjects, err := list(ctx, r, "/subjects", func(subject string) string { return subject }, flag("deleted", deleted))
	slices.Sort(subjects)
	return subjects, err
}

func (r *remote) Entries(ctx context.Context, deleted, latestOnly bool) ([]Entry, error) {
	return list(ctx, r, "/schemas", func(e Entry) protocol.SchemaRef { return e.SchemaRef }, flag("deleted", deleted), flag("latestOnly", latestOnly))
}

func (r *remote) Versions(ctx context.Context, subject string, deleted bool) ([]int, error) {
	versions, err := call[[]int](ctx, r, http.MethodGet, versionPath(subject, AllVersions), nil, flag("deleted", deleted))
	slices.Sort(versions)
	return versions, err
}

func (r *remote) Version(ctx context.Context, subject string, version int, deleted bool) (Entry, error) {
	return call[Entry](ctx, r, http.MethodGet, versionPath(subject, version), nil, flag("deleted", deleted))
}

func (r *remote) ByID(ctx context.Context, id int) (Definition, error) {
	return call[Definition](ctx, r, http.MethodGet, "/schemas/ids/"+strconv.Itoa(id), nil)
}

func (r *remote) Uses(ctx context.Context, id int, deleted bool) ([]protocol.SchemaRef, error) {
	refs, err := call[[]protocol.SchemaRef](ctx, r, http.MethodGet, "/schemas/ids/"+strconv.Itoa(id)+"/versions", nil, flag("deleted", deleted))
	for i := range refs {
		refs[i].ID = id
	}
	return refs, err
}

func (r *remote) ReferencedBy(ctx context.Context, subject string, version int) ([]int, error) {
	return list(ctx, r, versionPath(subject, version)+"/referencedby", func(id int) int { return id })
}

func (r *remote) Lookup(ctx context.Context, subject string, d Definition, deleted bool) (Entry, error) {
	return call[Entry](ctx, r, http.MethodPost, "/subjects/"+segment(subject), d, flag("deleted", deleted))
}

func (r *remote) Check(ctx context.Context, subject string, version int, d Definition) ([]string, error) {
	verdict, err := call[sr.CheckCompatibilityResult](ctx, r, http.MethodPost, "/compatibility"+versionPath(subject, version), d, flag("verbose", true))
	if err != nil || verdict.Is {
		return nil, err
	}
	if len(verdict.Messages) == 0 {
		return []string{"the schema registry finds the schema incompatible, and gives no reason"}, nil
	}
	return verdict.Messages, nil
}

// Register looks the schema up first, so that credentials that may only read are enough for one
// that is there already. It looks again afterwards, since older registries reply with the id alone.
func (r *remote) Register(ctx context.Context, e Entry) (Entry, error) {
	if err := e.check(); err != nil {
		return e, err
	}
	if e.ID == 0 {
		if found, err := r.Lookup(ctx, e.Subject, e.Definition, false); !IsNotFound(err) {
			return found, err
		}
	}
	body := struct {
		Definition
		ID      int `json:"id,omitempty"`
		Version int `json:"version,omitempty"`
	}{e.Definition, e.ID, e.Version}
	if _, err := call[Entry](ctx, r, http.MethodPost, versionPath(e.Subject, AllVersions), body); err != nil {
		return e, err
	}
	found, err := r.Lookup(ctx, e.Subject, e.Definition, false)
	if IsNotFound(err) {
		err = Errorf(Unavailable, "the schema registry at %s took the schema but does not show it yet: try again", r.name)
	}
	return found, err
}

func (r *remote) Delete(ctx context.Context, subject string, version int, permanent bool) ([]int, error) {
	if version == AllVersions {
		return call[[]int](ctx, r, http.MethodDelete, "/subjects/"+segment(subject), nil, flag("permanent", permanent))
	}
	number, err := call[int](ctx, r, http.MethodDelete, versionPath(subject, version), nil, flag("permanent", permanent))
	return []int{number}, err
}

func settingPath(setting Setting, subject string) string {
	path := "/config"
	if setting == Mode {
		path = "/mode"
	}
	if subject != "" {
		path += "/" + segment(subject)
	}
	return path
}

func (r *remote) Get(ctx context.Context, setting Setting, subject string, inherit bool) (string, error) {
	reply, err := call[struct{ CompatibilityLevel, Mode string }](ctx, r, http.MethodGet, settingPath(setting, subject), nil, flag("defaultToGlobal", inherit))
	if setting == Mode {
		return reply.Mode, err
	}
	return reply.CompatibilityLevel, err
}

func (r *remote) Set(ctx context.Context, setting Setting, subject, value string) (err error) {
	if value == "" {
		_, err = call[any](ctx, r, http.MethodDelete, settingPath(setting, subject), nil)
	} else {
		_, err = call[any](ctx, r, http.MethodPut, settingPath(setting, subject), map[Setting]string{setting: value})
	}
	return err
}
