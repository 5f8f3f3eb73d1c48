package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"headgate/protocol"
)

// version orders releases by their numbers, so 1.9.0 comes before 1.10.0. Headgate never compares
// versions: it hands back the last one committed, and the gateway knows what comes after it.
type version [3]int

func parseVersion(text string) (v version, ok bool) {
	_, err := fmt.Sscanf(text, "%d.%d.%d", &v[0], &v[1], &v[2])
	return v, err == nil && v.String() == text
}

func (v version) String() string { return fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2]) }

func (v version) compare(other version) int { return slices.Compare(v[:], other[:]) }

// release is the gateway's own type of event.
type release struct {
	Version string `json:"version"`
	Notes   string `json:"notes"`
}

// releases reads a directory of release notes, each named for its version, such as 1.10.0.txt.
type releases struct {
	Dir    string `json:"dir"`
	Follow bool   `json:"follow"`
}

// newReleases is a [protocol.GatewayKind]. It checks the options and does no I/O.
func newReleases(env protocol.Env, spec protocol.GatewaySpec) (protocol.Gateway, error) {
	var g releases
	if err := spec.Options.Decode(&g); err != nil {
		return nil, err
	}
	if g.Dir == "" {
		return nil, protocol.OptionError("dir", "name the directory of release notes")
	}
	g.Dir = env.Path(g.Dir)
	return &g, nil
}

// Shared is false: the position is committed with the events, so each is taken exactly once.
func (g *releases) Shared() bool { return false }

func (g *releases) Run(ctx context.Context, position []byte, emit func(protocol.Pull) error) error {
	for {
		pending, err := g.after(position)
		if err != nil {
			return err // Headgate runs the gateway again, with backoff
		}
		for i, v := range pending {
			event, err := g.read(v)
			if err != nil {
				return err
			}
			position = []byte(v.String())
			pull := protocol.Pull{Events: []protocol.Event{event}, Position: position, Version: v.String(), Lag: int64(len(pending) - i - 1)}
			if err := emit(pull); err != nil {
				return err
			}
		}
		if !g.Follow {
			return nil // the last event
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// after lists the versions that follow a position, in order. While releases are being published, a
// listing can miss one and show a later one. A second listing has all up to the newest of the first.
func (g *releases) after(position []byte) ([]version, error) {
	first, err := g.list(position)
	if err != nil || len(first) == 0 {
		return nil, err
	}
	second, err := g.list(position)
	return slices.DeleteFunc(second, func(v version) bool { return v.compare(first[len(first)-1]) > 0 }), err
}

func (g *releases) list(position []byte) ([]version, error) {
	files, err := os.ReadDir(g.Dir)
	last, resumed := parseVersion(string(position))
	var pending []version
	for _, file := range files {
		name, isText := strings.CutSuffix(file.Name(), ".txt")
		if v, ok := parseVersion(name); ok && isText && (!resumed || v.compare(last) > 0) {
			pending = append(pending, v)
		}
	}
	slices.SortFunc(pending, version.compare)
	return pending, err
}

func (g *releases) read(v version) (protocol.Event, error) {
	event := protocol.Event{Version: v.String(), ID: protocol.DeriveID("releases", v.String())}
	notes, err := os.ReadFile(filepath.Join(g.Dir, v.String()+".txt"))
	if err != nil {
		return event, err
	}
	r := release{v.String(), strings.TrimSpace(string(notes))}
	if r.Notes == "" { // a fault of this one release: it becomes a dead letter, and the rest go on
		event.Fail("releases", *protocol.Problemf("no_notes", "the release %s has no notes", v))
	}
	event.Data, err = json.Marshal(r)
	return event, err
}
