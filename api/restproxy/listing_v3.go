package restproxy

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"headgate/protocol"
)

// listingsV3 holds the paths below /v3/clusters.
var listingsV3 = map[string]listing{
	"":                                   clustersV3,
	"/:cluster":                          clusterV3,
	"/:cluster/brokers":                  brokersV3,
	"/:cluster/brokers/:broker":          brokerV3,
	"/:cluster/topics":                   topicsV3,
	"/:cluster/topics/:topic":            topicV3,
	"/:cluster/topics/:topic/partitions": partitionsV3,

	"/:cluster/topics/:topic/partitions/:partition": partitionV3,
}

// resource is where something is in version 3: its address, and its name in Confluent's scheme.
type resource struct{ cluster, url, name string }

// clustersURL is the address of the list of clusters, as the caller reached it.
func (c *call) clustersURL() string {
	scheme, r := "http://", c.http.Request
	if r.TLS != nil {
		scheme = "https://"
	}
	prefix, _, _ := strings.Cut(c.http.FullPath(), "/:")
	return scheme + r.Host + strings.TrimSuffix(prefix, "/")
}

func (c *call) clusterResource(id string) resource {
	return resource{id, c.clustersURL() + "/" + url.PathEscape(id), "crn:///kafka=" + id}
}

func (c *call) pathCluster() resource { return c.clusterResource(c.http.Param("cluster")) }

func (r resource) child(kind string, id any) resource {
	return resource{r.cluster, fmt.Sprintf("%s/%ss/%v", r.url, kind, id), fmt.Sprintf("%s/%s=%v", r.name, kind, id)}
}

func (r resource) link(path string) object { return object{"related": r.url + "/" + path} }

// show adds to fields what every resource has, and links: pairs of a name and a path.
func (r resource) show(kind string, fields object, links ...string) object {
	fields["kind"], fields["cluster_id"] = kind, r.cluster
	fields["metadata"] = object{"self": r.url, "resource_name": r.name}
	for i := 0; i < len(links); i += 2 {
		fields[links[i]] = r.link(links[i+1])
	}
	return fields
}

func collection(kind, self string, data []object) object {
	return object{"kind": kind, "metadata": object{"self": self, "next": nil}, "data": data}
}

func (r resource) showCluster(topology *protocol.Topology) object {
	fields := object{}
	if topology.Controller >= 0 {
		fields["controller"] = r.link(fmt.Sprint("brokers/", topology.Controller))
	}
	return r.show("KafkaCluster", fields, "acls", "acls", "brokers", "brokers", "broker_configs", "broker-configs",
		"consumer_groups", "consumer-groups", "topics", "topics", "partition_reassignments", "topics/-/partitions/-/reassignment")
}

func (r resource) showBroker(b protocol.Broker) object {
	fields := object{"broker_id": b.ID, "host": b.Host, "port": b.Port, "rack": nil}
	if b.Rack != "" {
		fields["rack"] = b.Rack
	}
	return r.child("broker", b.ID).show("KafkaBroker", fields, "configs", "configs", "partition_replicas", "partition-replicas")
}

func (r resource) showTopic(t topic) object {
	fields := object{
		"topic_name": t.name, "is_internal": false, "replication_factor": 0, "partitions_count": len(t.partitions),
		"authorized_operations": []string{},
	}
	if len(t.partitions) > 0 {
		fields["replication_factor"] = len(t.partitions[0].Replicas)
	}
	return r.child("topic", t.name).show("KafkaTopic", fields,
		"partitions", "partitions", "configs", "configs", "partition_reassignments", "partitions/-/reassignment")
}

func (r resource) showPartition(t topic, p protocol.Partition) object {
	r = r.child("topic", t.name).child("partition", p.ID)
	fields := object{"topic_name": t.name, "partition_id": p.ID}
	if p.Leader >= 0 {
		fields["leader"] = r.link(fmt.Sprint("replicas/", p.Leader))
	}
	return r.show("KafkaPartition", fields, "replicas", "replicas", "reassignment", "reassignment")
}

func clustersV3(c *call) (any, *failure) {
	topology, f := c.cluster()
	if f != nil {
		return nil, f
	}
	return collection("KafkaClusterList", c.clustersURL(), []object{c.clusterResource(topology.ClusterID).showCluster(topology)}), nil
}

func clusterV3(c *call) (any, *failure) {
	topology, f := c.cluster()
	if f != nil {
		return nil, f
	}
	return c.pathCluster().showCluster(topology), nil
}

func brokersV3(c *call) (any, *failure) {
	topology, f := c.cluster()
	if f != nil {
		return nil, f
	}
	r := c.pathCluster()
	return collection("KafkaBrokerList", r.url+"/brokers", each(topology.Brokers, r.showBroker)), nil
}

func brokerV3(c *call) (any, *failure) {
	topology, f := c.cluster()
	if f != nil {
		return nil, f
	}
	for _, b := range topology.Brokers {
		if strconv.Itoa(int(b.ID)) == c.http.Param("broker") {
			return c.pathCluster().showBroker(b), nil
		}
	}
	return nil, failf(notFound, protocol.CodeNotFound, "no broker has the id %.40q", c.http.Param("broker"))
}

func topicsV3(c *call) (any, *failure) {
	names, f := c.topicNames()
	if f != nil {
		return nil, f
	}
	topics, f := c.describe(c.http.Request.Context(), names)
	r := c.pathCluster()
	return collection("KafkaTopicList", r.url+"/topics", each(topics, r.showTopic)), f
}

func topicV3(c *call) (any, *failure) {
	t, f := c.pathTopic(unknownDestination)
	return c.pathCluster().showTopic(t), f
}

func partitionsV3(c *call) (any, *failure) {
	t, f := c.pathTopic(unknownDestination)
	r := c.pathCluster()
	data := each(t.partitions, func(p protocol.Partition) object { return r.showPartition(t, p) })
	return collection("KafkaPartitionList", r.child("topic", t.name).url+"/partitions", data), f
}

func partitionV3(c *call) (any, *failure) {
	t, f := c.pathTopic(unknownDestination)
	if f != nil {
		return nil, f
	}
	p, f := c.pathPartitionOf(t, unknownDestination)
	return c.pathCluster().showPartition(t, p), f
}
