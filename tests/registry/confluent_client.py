"""Uses Headgate as confluent-kafka's schema registry, with that client's default settings.

Arguments: brokers, the registry's URL, and a topic that Headgate has written one record to.
Prints that record, then writes one to the topic from-python.
"""

import datetime
import decimal
import json
import sys

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    SchemaRegistryError,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

PLACE = {"type": "record", "name": "Place", "fields": [{"name": "city", "type": "string"}]}
PRICE = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
VISIT = {
    "type": "record",
    "name": "Visit",
    "fields": [
        {"name": "place", "type": "Place"},
        {"name": "paid", "type": PRICE},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "note", "type": ["null", "string"], "default": None},
    ],
}


def read(brokers: str, registry: SchemaRegistryClient, topic: str) -> None:
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": "t", "enable.auto.commit": False})
    partitions = consumer.list_topics(topic, timeout=60).topics[topic].partitions
    consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in partitions])
    message = consumer.poll(60)
    assert message is not None and message.error() is None
    context = SerializationContext(topic, MessageField.VALUE)
    print(json.dumps(AvroDeserializer(registry)(message.value(), context), default=str))
    consumer.close()


def write(brokers: str, url: str, topic: str) -> None:
    registry = SchemaRegistryClient({"url": url})
    registry.register_schema("place", Schema(json.dumps(PLACE), "AVRO"))
    schema = Schema(json.dumps(VISIT), "AVRO", [SchemaReference("Place", "place", 1)])
    visit = {
        "place": {"city": "Zürich"},
        "paid": decimal.Decimal("12.50"),
        "at": datetime.datetime(2026, 1, 2, 3, 4, 5, 678000, datetime.UTC),
        "note": "first",
    }
    context = SerializationContext(topic, MessageField.VALUE)
    value = AvroSerializer(registry, schema)(visit, context)
    for conf in (
        {"auto.register.schemas": False},
        {"auto.register.schemas": False, "use.latest.version": True},
        {"normalize.schemas": True},
    ):
        uncached = SchemaRegistryClient({"url": url})
        assert AvroSerializer(uncached, schema, conf=conf)(visit, context) == value, conf

    producer = Producer({"bootstrap.servers": brokers})
    producer.produce(topic, value)
    assert producer.flush(60) == 0


def administer(registry: SchemaRegistryClient) -> None:
    number, text = Schema('"int"', "AVRO"), Schema('"string"', "AVRO")
    first = registry.register_schema("scratch", number)
    assert not registry.test_compatibility("scratch", text)
    try:
        registry.register_schema("scratch", text)
    except SchemaRegistryError as error:
        assert error.http_status_code == 409, error
    else:
        raise AssertionError("an incompatible schema was taken")
    registry.set_compatibility("scratch", "NONE")
    assert registry.get_compatibility("scratch") == "NONE"
    assert registry.register_schema("scratch", text) != first
    assert registry.get_versions("scratch") == [1, 2]
    assert registry.get_latest_version("scratch").version == 2
    assert registry.delete_version("scratch", 2) == 2
    assert registry.delete_subject("scratch") == [1]
    assert "scratch" not in registry.get_subjects()


def main(brokers: str, url: str, topic: str) -> None:
    read(brokers, SchemaRegistryClient({"url": url}), topic)
    write(brokers, url, "from-python")
    administer(SchemaRegistryClient({"url": url}))


if __name__ == "__main__":
    main(*sys.argv[1:])
