package kafkaconn

import (
	"errors"
	"fmt"
	"strings"

	"github.com/IBM/sarama"
)

// CheckTopic returns an error if the client may not do all the operations on a topic that exists.
func CheckTopic(client sarama.Client, topic string, operations ...sarama.AclOperation) error {
	broker := client.LeastLoadedBroker()
	if broker == nil {
		return sarama.ErrOutOfBrokers
	}
	request := sarama.NewMetadataRequest(client.Config().Version, []string{topic})
	request.IncludeTopicAuthorizedOperations = true
	response, err := broker.GetMetadata(request)
	if err != nil {
		return fmt.Errorf("topic %s: %w", topic, err)
	}
	for _, found := range response.Topics {
		err = errors.Join(err, Permits("topic "+topic, found.TopicAuthorizedOperations, operations...))
	}
	return err
}

// CheckGroup returns an error if the client may not join a consumer group.
func CheckGroup(client sarama.Client, group string) error {
	coordinator, err := client.Coordinator(group)
	if err != nil {
		return fmt.Errorf("group %s: %w", group, err)
	}
	response, err := coordinator.DescribeGroups(&sarama.DescribeGroupsRequest{Version: 3, Groups: []string{group}, IncludeAuthorizedOperations: true})
	if err != nil {
		return fmt.Errorf("group %s: %w", group, err)
	}
	for _, found := range response.Groups {
		err = errors.Join(err, Permits("group "+group, found.AuthorizedOperations, sarama.AclOperationRead))
	}
	return err
}

// Permits returns an error that names the operations missing from a broker's bit set of those
// allowed on a resource. A broker that does not tell gives a number below one.
func Permits(resource string, allowed int32, operations ...sarama.AclOperation) error {
	var missing []string
	for _, operation := range operations {
		if allowed > 0 && allowed&(1<<operation) == 0 {
			missing = append(missing, strings.ToLower(operation.String()))
		}
	}
	if missing == nil {
		return nil
	}
	return fmt.Errorf("%s: this client has no permission to %s", resource, strings.Join(missing, " or "))
}
