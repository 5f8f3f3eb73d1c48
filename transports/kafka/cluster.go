package kafka

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"headgate/internal/pause"
)

const (
	heartbeatEvery = 400 * time.Millisecond
	// dialStagger is the head start that one broker has before the next is tried as well.
	dialStagger = 200 * time.Millisecond
	// lineLife bounds how long a broker that is cut off from the others can feed us its old view.
	lineLife = time.Minute
)

// limits is how long a transport waits for Kafka before it goes on without.
type limits struct {
	// A broker that is silent for so long is left for another, and a cluster that is counts as
	// down. One that refuses connections is down at the next heartbeat.
	heartbeat, silence time.Duration
	// query is how long a broker may take over a question about topics.
	query time.Duration
	// check is how long a request waits for a topic's facts.
	check time.Duration
	// A read outlasts so many failures in a row, which covers the election of a leader.
	readAttempts int
}

var usualLimits = limits{heartbeat: time.Second, silence: 3 * time.Second, query: 4 * time.Second, check: 2 * time.Second, readAttempts: 20}

// cluster is what a transport's sinks and readers share: whether Kafka is up, and the facts of
// the topics in use. Its background work starts at its first use.
type cluster struct {
	bootstrap []string
	config    *sarama.Config
	newTopic  *sarama.TopicDetail
	limits    limits
	log       *slog.Logger

	start func()
	stop  context.CancelFunc
	loops sync.WaitGroup

	heartbeats, queries line
	outage              atomic.Pointer[error]
	members             atomic.Pointer[members]
	topics              sync.Map // name -> *topic
	lanes               sync.Map // a broker's address -> *lane
}

// members is the brokers, as one of them last listed them.
type members struct {
	addrs      []string
	controller string
}

func newCluster(bootstrap []string, config *sarama.Config, newTopic *sarama.TopicDetail, limits limits, log *slog.Logger) *cluster {
	c := &cluster{bootstrap: bootstrap, config: config, newTopic: newTopic, limits: limits, log: log}
	c.heartbeats, c.queries = newLine(c, limits.heartbeat), newLine(c, limits.query)
	c.members.Store(&members{})
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.start = sync.OnceFunc(func() {
		c.loops.Go(func() { c.watchHealth(ctx) })
		c.loops.Go(func() { c.watchTopics(ctx) })
	})
	return c
}

func (c *cluster) close() {
	c.stop()
	c.start() // so that no later use can
	c.loops.Wait()
	c.heartbeats.close()
	c.queries.close()
}

// down returns the cause while no broker answers.
func (c *cluster) down() error {
	c.start()
	if cause := c.outage.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (c *cluster) watchHealth(ctx context.Context) {
	for ctx.Err() == nil {
		silence := time.AfterFunc(c.limits.silence, func() { c.setHealth(unreachable(errSilent)) })
		err := c.heartbeats.call(ctx, func(b *sarama.Broker) error {
			_, err := b.GetMetadata(c.metadataRequest(nil)) // unlike ApiVersions, it needs a login
			return err
		})
		silence.Stop()
		if ctx.Err() == nil {
			c.setHealth(err)
			_ = pause.For(ctx, heartbeatEvery) // the loop sees why
		}
	}
}

// metadataRequest asks about the brokers and these topics, which may be none.
func (c *cluster) metadataRequest(topics []string) *sarama.MetadataRequest {
	request := sarama.NewMetadataRequest(c.config.Version, nil)
	request.Topics = append([]string{}, topics...) // nil would mean all
	return request
}

func (c *cluster) setHealth(cause error) {
	if cause == nil && c.outage.Swap(nil) != nil {
		c.log.Info("Kafka answers again")
	} else if cause != nil && c.outage.Swap(&cause) == nil {
		c.log.Warn("Kafka is down", "error", cause)
	}
}

func unreachable(cause error) error { return fmt.Errorf("cannot reach Kafka: %w", cause) }

// dialAny connects to whichever broker lets it in first.
func (c *cluster) dialAny(ctx context.Context) (*conn, error) {
	addrs := slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.bootstrap, c.members.Load().addrs))))
	rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
	type attempt struct {
		conn *conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	attempts, running := make(chan attempt), 0
	defer func() {
		for cancel(); running > 0; running-- {
			(<-attempts).conn.close()
		}
	}()
	var firstErr error
	for len(addrs) > 0 || running > 0 {
		var next <-chan time.Time
		if len(addrs) > 0 {
			go func(addr string) {
				conn, err := dial(ctx, addr, c.config)
				attempts <- attempt{conn, err}
			}(addrs[0])
			addrs, running, next = addrs[1:], running+1, time.After(dialStagger)
		}
		select {
		case a := <-attempts:
			if running--; a.err == nil {
				return a.conn, nil
			}
			firstErr = cmp.Or(firstErr, a.err)
		case <-next:
		}
	}
	return nil, unreachable(firstErr)
}

// line is a connection to any one broker, which callers take in turn.
type line struct {
	cluster  *cluster
	patience time.Duration
	turn     chan *conn // holds the connection, or nil, while nobody is using it
}

func newLine(c *cluster, patience time.Duration) line {
	l := line{c, patience, make(chan *conn, 1)}
	l.turn <- nil
	return l
}

// call makes requests that are safe to repeat. If the kept connection fails, it tries a new one.
func (l line) call(ctx context.Context, requests func(*sarama.Broker) error) (err error) {
	var c *conn
	select {
	case c = <-l.turn:
	case <-ctx.Done():
		return unreachable(context.Cause(ctx))
	}
	defer func() { l.turn <- c }()
	try := func(patience time.Duration) error {
		ctx, cancel := context.WithTimeoutCause(ctx, patience, errSilent)
		defer cancel()
		return c.call(ctx, requests)
	}
	if c.alive() && time.Since(c.opened) < lineLife && try(l.patience) == nil {
		return nil
	}
	c.close()
	if c, err = l.cluster.dialAny(ctx); err != nil {
		return err
	}
	return hintAtSecurity(try(l.cluster.limits.query))
}

func (l line) close() {
	(<-l.turn).close()
	l.turn <- nil
}

// query asks any broker something, and gives up soon however many callers are waiting.
func (c *cluster) query(ctx context.Context, requests func(*sarama.Broker) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*c.limits.query, errSilent)
	defer cancel()
	return c.queries.call(ctx, requests)
}

// producer is the identity under which a broker numbers batches and drops repeats.
type producer struct {
	id    int64
	epoch int16
}

// newProducer returns an identity that has written nothing.
func (c *cluster) newProducer(ctx context.Context) (producer, error) {
	var response *sarama.InitProducerIDResponse
	err := c.query(ctx, func(b *sarama.Broker) (err error) {
		response, err = b.InitProducerID(&sarama.InitProducerIDRequest{Version: 1})
		return err
	})
	if err != nil {
		return producer{}, err
	}
	if response.Err != sarama.ErrNoError {
		return producer{}, fmt.Errorf("cannot get a producer id: %w", response.Err)
	}
	return producer{response.ProducerID, response.ProducerEpoch}, nil
}
