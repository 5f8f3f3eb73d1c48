package headgate

import (
	amqpgateway "headgate/actors/gateways/amqp"
	"headgate/actors/gateways/file"
	kafkagateway "headgate/actors/gateways/kafka"
	sqlgateway "headgate/actors/gateways/sql"
	"headgate/actors/gateways/stream"
	"headgate/actors/steps"
	"headgate/protocol"
	"headgate/transports/amqp"
	"headgate/transports/http"
	"headgate/transports/kafka"
	"headgate/transports/sql"
)

// Kinds holds, by the names that a config uses, the kinds of part that a server can make. The
// transport "local" is not among them: every server has that one.
type Kinds struct {
	Ingestors  map[string]protocol.IngestorKind
	Transports map[string]protocol.TransportKind
	Gateways   map[string]protocol.GatewayKind
	Steps      map[string]protocol.StepKind
}

// Builtin returns a new set of the kinds that come with Headgate.
func Builtin() *Kinds {
	return &Kinds{
		Ingestors:  map[string]protocol.IngestorKind{},
		Transports: map[string]protocol.TransportKind{"kafka": kafka.New, "sql": sql.New, "amqp": amqp.New, "http": http.New},
		Gateways: map[string]protocol.GatewayKind{
			"file": file.New, "stream": stream.New, "kafka": kafkagateway.New, "sql": sqlgateway.New, "amqp": amqpgateway.New,
		},
		Steps: steps.Builtin(),
	}
}
