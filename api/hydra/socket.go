package hydra

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"headgate/api"
	"headgate/internal/jsonscan"
	"headgate/protocol"
)

const (
	// readAhead is how many messages may wait behind those being written. Past that the
	// connection is not read, and TCP slows its sender.
	readAhead = 32
	// smallMessage is the largest message that others may wait behind.
	smallMessage = 32 << 10
	// commandSlack is the room in a command for what is neither a name nor a value.
	commandSlack = 64
)

// message is one that has been read, and is yet to be answered.
type message struct {
	body    *api.Body // nil for a command, or if it was refused
	refusal *api.Refusal
	command bool
	id      string // empty if the answer is a notice, and not a report
	payload []byte
}

// socket is one WebSocket. One goroutine reads its messages, and another answers them in order.
type socket struct {
	*call
	session
	conn *websocket.Conn
	// broken ends when a peer is too slow, or the socket is done with. That closes the connection.
	broken  context.Context
	abandon context.CancelFunc
	writing *time.Timer
	queue   chan message
	idle    chan struct{} // is given an item when a large message has been answered
	reply   []byte
}

// openSocket serves GET /ws-ingest.
func (c *call) openSocket() error {
	if err := c.may(api.CanIngest, ""); err != nil {
		return err
	}
	if !c.gin.IsWebsocket() {
		return badRequest("Expected WebSocket Upgrade request")
	}
	// The door has checked the origin, against the token's.
	conn, err := websocket.Accept(upgrader{c.gin.Writer}, c.gin.Request, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return nil // Accept has answered
	}
	conn.SetReadLimit(-1) // the door limits each message, with an answer that names the limit
	s := &socket{
		call: c, session: session{maxBytes: int(c.door.Limits().MaxMeta)}, conn: conn,
		queue: make(chan message, readAhead), idle: make(chan struct{}, 1),
	}
	s.broken, s.abandon = context.WithCancel(context.Background())
	s.writing = time.AfterFunc(time.Hour, s.abandon)
	s.writing.Stop()
	defer s.close()
	go s.readAll()
	s.answerAll()
	return nil
}

// close releases the messages that were read and will never be sent.
func (s *socket) close() {
	_ = s.conn.Close(websocket.StatusGoingAway, "the server is stopping") // unless it is closed already
	s.abandon()
	for m := range s.queue {
		s.release(m)
	}
}

func (s *socket) release(m message) {
	if m.body == nil {
		return
	}
	large := len(m.body.Bytes) > smallMessage
	if m.body.Release(); large {
		s.idle <- struct{}{}
	}
}

func (s *socket) readAll() {
	defer close(s.queue)
	buffered := bufio.NewReaderSize(nil, 2*maxIDBytes)
	reading := time.AfterFunc(time.Hour, s.abandon)
	defer reading.Stop()
	for {
		reading.Stop()
		kind, r, err := s.conn.Reader(s.broken)
		if err != nil {
			return
		}
		reading.Reset(time.Duration(s.door.Limits().ReadTimeout))
		buffered.Reset(&sticky{r: r})
		m := s.read(kind, buffered)
		if _, err := io.Copy(io.Discard, buffered); m.body == nil && err != nil { // what a refusal left unread
			return
		}
		reading.Stop()
		large := m.body != nil && len(m.body.Bytes) > smallMessage
		if s.queue <- m; large {
			<-s.idle
		}
	}
}

// read looks at a message's start first, so that even a refusal has its correlation id.
func (s *socket) read(kind websocket.MessageType, r *bufio.Reader) (m message) {
	if kind != websocket.MessageText {
		return message{refusal: badRequest("Binary messages are not supported.")}
	}
	start, _ := r.Peek(r.Size()) // an error comes again with the rest
	if isCommand(start) {
		return s.readCommand(r)
	}
	var payload int
	if m.id, payload = cutID(start); payload < 0 {
		return message{refusal: badRequest("-i takes an id of up to %d letters, digits, '_' and '-', and then the payload", maxIDBytes)}
	}
	if m.body, m.refusal = s.door.ReadMessage(s.caller, r); m.refusal == nil {
		m.payload = m.body.Bytes[payload:]
	}
	return m
}

// readCommand does not go through the door. If a SET were turned away for the token's rate or the
// server's load, the payloads already sent behind it would go to the earlier topic.
func (s *socket) readCommand(r io.Reader) message {
	limit := s.maxBytes + commandSlack
	text, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil || len(text) > limit { // after an error, nobody is left to read this
		return message{refusal: badRequest("a command may take %s (limits.max_meta_bytes)", protocol.Size(s.maxBytes))}
	}
	return message{command: true, payload: text[len("-c"):]}
}

// answerAll returns when the server stops, or once all that a departed client sent is written.
func (s *socket) answerAll() {
	serving, cancel := s.door.Context(s.gin)
	defer cancel()
	batch := make([]message, 0, readAhead)
	for serving.Err() == nil {
		select {
		case <-serving.Done():
		case m, open := <-s.queue:
			if !open {
				return
			}
			batch = append(batch[:0], m)
			for len(s.queue) > 0 && len(batch) < readAhead {
				batch = append(batch, <-s.queue)
			}
			s.answer(batch)
		}
	}
}

func (s *socket) answer(batch []message) {
	defer func() {
		for _, m := range batch {
			s.release(m)
		}
	}()
	for rest := batch; len(rest) > 0; {
		n := 1
		switch m := rest[0]; {
		case m.refusal != nil && m.id == "":
			s.notify(notice{m.refusal.Status, m.refusal.Error()})
		case m.refusal != nil:
			var r result
			r.add(s.dialect, &target{store: kafkaStore}, s.door.Refuse(s.newRequest(), m.refusal), 0)
			s.report(m, &r)
		case m.command:
			s.notify(s.command(string(m.payload)))
		default:
			for n < len(rest) && rest[n].body != nil {
				n++
			}
			s.sendAll(rest[:n])
		}
		rest = rest[n:]
	}
}

func (s *socket) newRequest() *protocol.Request {
	r := s.caller.NewRequest("")
	r.Stream = s.metadata[topicHeader]
	_ = s.metadata.apply(r) // the ack was checked when it was set
	return r
}

// sendAll sends payloads that came in a row as one request, so that they share a round trip to
// the store. If that is refused, nothing is written, and each is sent alone to get its own answer.
func (s *socket) sendAll(run []message) {
	ctx, base := context.Background(), s.newRequest()
	if len(run) > 1 && s.sendTogether(ctx, run, s.targets(ctx, nil, &s.metadata, base)) {
		return
	}
	for _, m := range run {
		r := s.send(ctx, s.targets(ctx, nil, &s.metadata, base), base, m.body, protocol.Event{Data: m.payload})
		s.report(m, &r)
	}
}

func (s *socket) sendTogether(ctx context.Context, run []message, targets []target) bool {
	if len(targets) != 1 || targets[0].refusal != nil || targets[0].keyed {
		return false
	}
	t := &targets[0]
	t.request.Events = make([]protocol.Event, len(run))
	for i, m := range run {
		t.request.Events[i].Data = bytes.Clone(m.payload) // a request that times out can keep only one body
	}
	report := s.door.Submit(ctx, s.caller, run[0].body, t.request)
	if status := api.Status(report); status == http.StatusUnprocessableEntity || status == http.StatusRequestEntityTooLarge {
		return false
	}
	for i, m := range run {
		var r result
		r.add(s.dialect, t, report, i)
		s.report(m, &r)
	}
	return true
}

func (s *socket) report(m message, r *result) {
	s.reply = r.appendJSON(s.reply[:0], m.id)
	s.write(s.reply)
}

func (s *socket) notify(n notice) {
	s.reply = fmt.Appendf(s.reply[:0], `{"status":%d,"message":%s}`, n.Status, jsonscan.AppendString(nil, n.Message))
	s.write(s.reply)
}

func (s *socket) write(text []byte) {
	s.writing.Reset(time.Duration(s.door.Limits().WriteTimeout))
	defer s.writing.Stop()
	if s.conn.Write(s.broken, websocket.MessageText, text) != nil {
		s.abandon()
	}
}
