package hydra

import (
	"net/http"
	"slices"

	"github.com/gin-gonic/gin"

	"headgate/api"
	"headgate/protocol"
)

// listIngestors gives every name that hydra-ingestor takes.
func (c *call) listIngestors() error {
	if err := c.may(api.CanRead, ""); err != nil {
		return err
	}
	var names []string
	for _, in := range c.door.Engine().Ingestors() {
		if in.Match.Stream != "" && !c.caller.Sees(in.Match.Stream) {
			continue
		}
		if in.Name == protocol.DefaultIngestor || slices.Contains(c.Kafka, in.Transport) {
			names = append(names, kafkaStore.name)
		}
		if in.Name != protocol.DefaultIngestor {
			names = append(names, in.Name)
		}
		for _, s := range stores[1:] {
			if slices.ContainsFunc(s.chosen, func(h header) bool { return in.Match.Meta[headerNames[h]] != "" }) {
				names = append(names, s.name)
			}
		}
	}
	slices.Sort(names)
	list := []gin.H{}
	for _, name := range slices.Compact(names) {
		list = append(list, gin.H{
			"name": name, "group": "global", "path": "headgate://ingestors/" + name,
			"registeredAt": c.started.UTC().Format("20060102T150405Z"),
		})
	}
	return c.reply(http.StatusOK, list)
}

// health needs no token, like /readyz, and tells nothing of any stream.
func (d *dialect) health(c *gin.Context) {
	status := http.StatusOK
	if d.door.Engine().Ready() != nil {
		status = http.StatusInternalServerError
	}
	writeJSON(c, status, gin.H{
		"BuildInfo":             gin.H{"name": "headgate", "version": d.Version},
		"ConsumerGroupisActive": gin.H{"ConsumerGroupName": "headgate", "State": status == http.StatusOK},
	})
}
