package schemas

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"headgate/protocol"
	"headgate/schemas/avro"
)

// maxCandidates is how many of a subject's newest versions a record may be tried against.
const maxCandidates = 10

// level is a compatibility level, such as "FULL_TRANSITIVE".
type level string

func (l level) backward() bool   { return l.full() || strings.HasPrefix(string(l), "BACKWARD") }
func (l level) forward() bool    { return l.full() || strings.HasPrefix(string(l), "FORWARD") }
func (l level) full() bool       { return strings.HasPrefix(string(l), "FULL") }
func (l level) transitive() bool { return strings.HasSuffix(string(l), "_TRANSITIVE") }

// scope returns which of a subject's versions a new one is checked against.
func (l level) scope(versions []*version) []*version {
	if l.transitive() {
		return versions
	}
	return versions[max(0, len(versions)-1):]
}

// breaks returns why next may not follow the earlier versions, starting with the newest of them.
func (l level) breaks(next *avro.Schema, earlier []*version) ([]string, error) {
	var found []string
	for _, v := range slices.Backward(earlier) {
		old, err := v.parse()
		if err != nil {
			return nil, err
		}
		if l.backward() {
			for _, why := range avro.Breaks(next, old) {
				found = append(found, fmt.Sprintf("the new schema cannot read version %d: %s", v.ref.Version, why))
			}
		}
		if l.forward() {
			for _, why := range avro.Breaks(old, next) {
				found = append(found, fmt.Sprintf("version %d cannot read the new schema: %s", v.ref.Version, why))
			}
		}
		if len(found) >= protocol.MaxProblems {
			return found[:protocol.MaxProblems], nil
		}
	}
	return found, nil
}

// keepCompatible returns the first of recent, which is the latest version, and those of the rest
// whose records it can read. A subject that is checked forwards has its consumers on old versions,
// so there it also keeps those that can read the latest.
func keepCompatible(recent []*Version, forward bool) []*Version {
	latest := recent[0].Schema
	kept := []*Version{recent[0]}
	for _, v := range recent[1:] {
		if len(avro.Breaks(latest, v.Schema)) == 0 || forward && len(avro.Breaks(v.Schema, latest)) == 0 {
			kept = append(kept, v)
		}
	}
	return kept
}

// onlyCandidate returns a function that makes a list of one version, once.
func onlyCandidate(ref protocol.SchemaRef, parse func() (*avro.Schema, error)) func() ([]*Version, error) {
	return sync.OnceValues(func() ([]*Version, error) {
		parsed, err := parse()
		if err != nil {
			return nil, err
		}
		return []*Version{{ref, parsed}}, nil
	})
}
