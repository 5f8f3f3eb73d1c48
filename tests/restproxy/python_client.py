"""Produces with nlp-kafka-rest-api, a public REST Proxy client. Arguments: URL and topic."""

import sys

import requests
from kafka_rest import Producer

producer = Producer(kafka_rest_api_url=sys.argv[1], topic_id=sys.argv[2])
try:
    producer.produce([{"text": "día"}, [1, 2]], "parse", keys=["first", "año"])
except requests.HTTPError as error:
    assert error.response is not None
    print(error.response.status_code, error.response.json()["error_code"])
else:
    print("produced")
