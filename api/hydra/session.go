package hydra

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"headgate/protocol"
)

const (
	maxSettings = 64
	// maxIDBytes bounds the correlation id of a message.
	maxIDBytes = 128
)

var hydraAckNames = map[protocol.Ack]string{protocol.NoAck: "NoAck", protocol.Persisted: "Persisted", protocol.Replicated: "Replicated"}

// session is the metadata that a WebSocket's commands have set.
type session struct {
	metadata metadata
	settings []protocol.Header // as they are listed, in the order of their first setting
	maxBytes int
}

// command carries out the text after "-c".
func (s *session) command(text string) notice {
	text = strings.TrimSpace(text)
	verb, rest, _ := strings.Cut(text, " ")
	name, value, assigns := strings.Cut(rest, "=")
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	switch set := strings.EqualFold(verb, "SET"); {
	case strings.EqualFold(text, "HELP"):
		return notice{http.StatusOK, "Set metadata: --set (name)=(value)"}
	case set && rest == "":
		listed := make([]string, len(s.settings))
		for i, setting := range s.settings {
			listed[i] = setting.Name + " -> " + setting.Value
		}
		return notice{http.StatusOK, strings.Join(listed, ";")}
	case set && assigns && name != "":
		return s.set(name, value)
	}
	return notice{http.StatusBadRequest, "BAD_REQUEST:Not a valid message. Use 'HELP' for help."}
}

// set removes a setting if the value is empty.
func (s *session) set(name, value string) notice {
	h, known := headerByName[http.CanonicalHeaderKey(name)]
	listed := protocol.Header{Name: strings.ToUpper(name), Value: value}
	if known && h == ackHeader {
		listed.Name = headerNames[h]
		if ack := new(protocol.Ack); ack.UnmarshalText([]byte(value)) == nil {
			listed.Value = hydraAckNames[*ack]
		} else if value != "" {
			return notice{http.StatusBadRequest, fmt.Sprintf("BAD REQUEST[hydra-ack=%.64s] is not a valid ack strategy.", value)}
		}
	}
	settings := slices.Clone(s.settings)
	if at := slices.IndexFunc(settings, func(other protocol.Header) bool { return other.Name == listed.Name }); at >= 0 {
		settings[at] = listed
	} else {
		settings = append(settings, listed)
	}
	settings = slices.DeleteFunc(settings, func(setting protocol.Header) bool { return setting.Value == "" })
	size := 0
	for _, setting := range settings {
		size += len(setting.Name) + len(setting.Value)
	}
	if len(settings) > maxSettings || size > s.maxBytes {
		return notice{http.StatusBadRequest, fmt.Sprintf("a connection may have %d settings, of %s in all (limits.max_meta_bytes)", maxSettings, protocol.Size(s.maxBytes))}
	}
	if s.settings = settings; known {
		s.metadata[h] = strings.Clone(value)
	}
	return notice{http.StatusOK, "OK[" + listed.Name + "=" + value + "]"}
}

// isCommand reports whether a message that starts so is a command, and not a payload.
func isCommand(start []byte) bool {
	return string(start) == "-c" || bytes.HasPrefix(start, []byte("-c "))
}

// cutID reads "-i ID " from the start of a message, and returns where the payload starts. It is
// negative if the id is missing or too long.
func cutID(start []byte) (id string, payload int) {
	const prefix = "-i "
	if !bytes.HasPrefix(start, []byte(prefix)) {
		return "0", 0
	}
	rest := bytes.TrimLeft(start[len(prefix):], " ")
	after := bytes.TrimLeftFunc(rest, func(r rune) bool {
		return r == '_' || r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
	})
	size := len(rest) - len(after)
	if size == 0 || len(start)-len(after) > len(prefix)+maxIDBytes {
		return "0", -1
	}
	return string(rest[:size]), len(start) - len(bytes.TrimPrefix(after, []byte(" ")))
}
