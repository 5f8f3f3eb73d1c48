package schemas

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"headgate/internal/pause"
	"headgate/schemas/avro"
)

const (
	// pollInterval is how often the latest version of each subject in use is looked up.
	pollInterval = 10 * time.Second
	// missLife is how long a failed look-up is remembered, and maxMisses how many are.
	missLife  = time.Second
	maxMisses = 1024
	// maxReferenceDepth ends a cycle of references, which only a faulty registry can have.
	maxReferenceDepth = 32
)

// cache is the backend of a registry whose schemas are in an outside one. What it has fetched
// stays through an outage of any length.
type cache struct {
	*remote
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	found   sync.Map // key to *cached
	flights singleflight.Group

	mu      sync.Mutex
	misses  map[key]miss
	changes int     // made through this node; a look-up that overlaps one is made again
	waiting []Entry // schema files to register when the registry is back
}

type cached struct {
	entry     Entry
	versions  []*Version
	refreshes *rate.Limiter // for the latest version of a subject
}

type miss struct {
	err   error
	until time.Time
}

// NewRemoteRegistry returns a registry over an outside one. It does no I/O.
func NewRemoteRegistry(config RemoteConfig, log *slog.Logger) (*Registry, error) {
	r, err := newRemote(config, log)
	if err != nil {
		return nil, err
	}
	c := &cache{remote: r, misses: map[key]miss{}}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.running.Go(func() {
		for pause.For(c.ctx, pollInterval) == nil {
			c.poll()
		}
	})
	return &Registry{backend: c}, nil
}

func (c *cache) close() {
	c.stop()
	c.running.Wait()
	c.transport.CloseIdleConnections()
}

func (c *cache) peek(k key) *cached {
	value, _ := c.found.Load(k)
	hit, _ := value.(*cached)
	return hit
}

func (c *cache) get(ctx context.Context, k key) (*cached, error) {
	if hit := c.peek(k); hit != nil {
		return hit, nil
	}
	c.mu.Lock()
	m := c.misses[k]
	c.mu.Unlock()
	if time.Now().Before(m.until) {
		return nil, m.err
	}
	return c.reload(ctx, k)
}

// reload looks a key up, once for all who ask at the same time.
func (c *cache) reload(ctx context.Context, k key) (*cached, error) {
	select {
	case result := <-c.flights.DoChan(fmt.Sprint(k), func() (any, error) { return c.load(k) }):
		hit, _ := result.Val.(*cached)
		return hit, result.Err
	case <-ctx.Done():
		return nil, Errorf(Unavailable, "the schema registry at %s did not answer in time", c.name)
	}
}

func (c *cache) load(k key) (*cached, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var hit *cached
	var err error
	for seen := -1; seen != c.changes; {
		seen = c.changes
		c.mu.Unlock()
		hit, err = c.fetch(k)
		c.mu.Lock()
	}
	if err == nil {
		c.found.Store(k, hit)
		return hit, nil
	}
	if !isUnavailable(err) {
		c.found.Delete(k)
	}
	if len(c.misses) >= maxMisses {
		clear(c.misses)
	}
	c.misses[k] = miss{err, time.Now().Add(missLife)}
	return nil, err
}

// fetch asks the registry for a key, and for whatever else it needs that is not in the cache.
func (c *cache) fetch(k key) (*cached, error) {
	e, err := c.fetchEntry(k)
	if err != nil {
		return nil, err
	}
	old := c.peek(k)
	if old != nil && old.entry.SchemaRef == e.SchemaRef {
		return old, nil
	}
	parsed, err := c.parse(e, 0)
	if err != nil {
		return nil, err
	}
	hit := &cached{entry: e, versions: []*Version{{e.SchemaRef, parsed}}}
	if k.version != Latest {
		return hit, nil
	}
	if hit.refreshes = rate.NewLimiter(1, 3); old != nil {
		hit.refreshes = old.refreshes
	}
	hit.versions, err = c.withEarlier(hit.versions[0])
	return hit, err
}

func (c *cache) fetchEntry(k key) (e Entry, err error) {
	if k.id != 0 {
		e.ID = k.id
		e.Definition, err = c.remote.ByID(c.ctx, k.id)
		return e, err
	}
	if checkSubject(k.subject) != nil {
		return e, NoSubject(k.subject)
	}
	e, err = c.remote.Version(c.ctx, k.subject, k.version, false)
	switch {
	case IsNotFound(err) && k.version == Latest:
		err = NoSubject(k.subject)
	case err == nil && e.ID <= 0:
		err = Errorf(Unavailable, "the schema registry at %s gave no id for subject %q", c.name, k.subject)
	}
	return e, err
}

// parse parses an entry once for each id, so that stored records can be read in an outage too.
func (c *cache) parse(e Entry, depth int) (*avro.Schema, error) {
	if hit := c.peek(key{id: e.ID}); hit != nil && hit.entry.Text == e.Text {
		return hit.versions[0].Schema, nil
	}
	if err := e.check(); err != nil {
		return nil, err
	}
	if depth > maxReferenceDepth {
		return nil, Errorf(InvalidSchema, "the references of schema %d go more than %d deep", e.ID, maxReferenceDepth)
	}
	references := make([]*avro.Schema, len(e.References))
	for i, ref := range e.References {
		target, err := c.remote.Version(c.ctx, ref.Subject, ref.Version, true)
		if err == nil {
			references[i], err = c.parse(target, depth+1)
		}
		if err != nil {
			return nil, err
		}
	}
	parsed, err := invalid(avro.ParseLenient(e.Text, references...))
	if err != nil {
		return nil, err
	}
	e.Subject, e.Version = "", 0
	c.found.Store(key{id: e.ID}, &cached{entry: e, versions: []*Version{{e.SchemaRef, parsed}}})
	return parsed, nil
}

// withEarlier returns the candidates of the subject whose latest version is given.
func (c *cache) withEarlier(latest *Version) ([]*Version, error) {
	recent := []*Version{latest}
	if latest.Version == 1 {
		return recent, nil
	}
	numbers, err := c.Versions(c.ctx, latest.Subject, false)
	if err != nil {
		return nil, err
	}
	numbers = slices.DeleteFunc(numbers, func(n int) bool { return n < 1 || n >= latest.Version })
	for _, n := range slices.Backward(numbers[max(0, len(numbers)-maxCandidates+1):]) {
		hit, err := c.fetch(key{subject: latest.Subject, version: n})
		if isUnavailable(err) {
			return nil, err
		}
		if err == nil {
			recent = append(recent, hit.versions[0])
		}
	}
	kept := keepCompatible(recent, false)
	if len(kept) < len(recent) {
		// Credentials that may not read the level leave the narrower list.
		if l, err := c.Get(c.ctx, Compatibility, latest.Subject, true); err == nil && level(l).forward() {
			kept = keepCompatible(recent, true)
		}
	}
	return kept, nil
}

func (c *cache) candidates(ctx context.Context, k key) ([]*Version, error) {
	hit, err := c.get(ctx, k)
	if err != nil {
		return nil, err
	}
	return hit.versions, nil
}

func (c *cache) schema(ctx context.Context, id int) (*avro.Schema, error) {
	if id <= 0 {
		return nil, NoID(id)
	}
	hit, err := c.get(ctx, key{id: id})
	if err != nil {
		return nil, err
	}
	return hit.versions[0].Schema, nil
}

func (c *cache) has(ctx context.Context, subject string) (bool, error) {
	_, err := c.get(ctx, key{subject: subject, version: Latest})
	if isUnavailable(err) {
		return false, err
	}
	return !IsNotFound(err), nil // a schema that is not Avro counts too
}

func (c *cache) refresh(ctx context.Context, subject string) bool {
	k := key{subject: subject, version: Latest}
	if hit := c.peek(k); hit == nil || !hit.refreshes.Allow() {
		return false
	}
	_, err := c.reload(ctx, k)
	return err == nil
}

// poll registers the files that have been waiting, and looks for new versions.
func (c *cache) poll() {
	c.mu.Lock()
	waiting := c.waiting
	c.waiting = nil
	c.mu.Unlock()
	for _, e := range waiting {
		if _, err := c.Register(c.ctx, e); isUnavailable(err) {
			c.wait(e)
		} else if err != nil {
			c.log.Error("the schema registry refused a schema file", "subject", e.Subject, "error", err)
		}
	}
	for k := range c.found.Range {
		if k, _ := k.(key); k.version == Latest {
			if _, err := c.reload(c.ctx, k); err != nil && !isUnavailable(err) {
				c.log.Warn("a subject can no longer be used", "subject", k.subject, "error", err)
			}
		}
	}
}

func (c *cache) wait(e Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting, e)
}

func (c *cache) registerLater(_ context.Context, subject, text string) error {
	if _, err := invalid(avro.Parse(text)); err != nil {
		return err
	}
	e := Entry{Definition: Definition{Text: text}}
	e.Subject = subject
	c.wait(e)
	return nil
}

// changed makes the next request see what was just done to a subject through this node.
func (c *cache) changed(ctx context.Context, subject string, deleted bool) {
	latest := key{subject: subject, version: Latest}
	c.mu.Lock()
	c.changes++
	clear(c.misses)
	if deleted {
		for k := range c.found.Range {
			if k, _ := k.(key); k.subject == subject {
				c.found.Delete(k)
			}
		}
	}
	c.mu.Unlock()
	c.flights.Forget(fmt.Sprint(latest))
	if _, err := c.reload(ctx, latest); isUnavailable(err) {
		c.log.Warn("a changed subject could not be fetched again", "subject", subject, "error", err)
	}
}

func (c *cache) Register(ctx context.Context, e Entry) (Entry, error) {
	result, err := c.remote.Register(ctx, e)
	hit := c.peek(key{subject: e.Subject, version: Latest})
	switch {
	case hit != nil && isUnavailable(err) && e.ID == 0 && hit.entry.Text == e.Text && slices.Equal(hit.entry.References, e.References):
		return hit.entry, nil
	case err == nil && (hit == nil || hit.entry.SchemaRef != result.SchemaRef):
		c.changed(ctx, e.Subject, false)
	}
	return result, err
}

func (c *cache) Delete(ctx context.Context, subject string, version int, permanent bool) ([]int, error) {
	numbers, err := c.remote.Delete(ctx, subject, version, permanent)
	if err == nil {
		c.changed(ctx, subject, true)
	}
	return numbers, err
}

// Version answers from the cache in an outage.
func (c *cache) Version(ctx context.Context, subject string, version int, deleted bool) (Entry, error) {
	e, err := c.remote.Version(ctx, subject, version, deleted)
	if hit := c.peek(key{subject: subject, version: version}); hit != nil && isUnavailable(err) {
		return hit.entry, nil
	}
	return e, err
}

// ByID answers from the cache in an outage.
func (c *cache) ByID(ctx context.Context, id int) (Definition, error) {
	d, err := c.remote.ByID(ctx, id)
	if hit := c.peek(key{id: id}); hit != nil && isUnavailable(err) {
		return hit.entry.Definition, nil
	}
	return d, err
}
