"""Reads a topic with librdkafka and prints each record as JSON, decoded by fastavro."""

import io
import json
import sys

import fastavro
from confluent_kafka import Consumer, KafkaError, TopicPartition


def main(broker: str, topic: str, partitions: int, schema_text: str) -> None:
    schema = fastavro.parse_schema(json.loads(schema_text))
    consumer = Consumer({"bootstrap.servers": broker, "group.id": "decode", "enable.partition.eof": True})
    consumer.assign([TopicPartition(topic, p, 0) for p in range(partitions)])
    while partitions > 0:
        for message in consumer.consume(1000, 0.2):
            error, key, value = message.error(), message.key(), message.value()
            if error is not None and error.code() == KafkaError._PARTITION_EOF:
                partitions -= 1
            elif error is not None or key is None or value is None or value[0] != 0:
                sys.exit(f"not a keyed record in Confluent framing: {error}")
            else:
                record = fastavro.schemaless_reader(io.BytesIO(value[5:]), schema)
                print(json.dumps({"key": key.decode(), "value": record}))
    consumer.close()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4])
