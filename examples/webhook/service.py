"""An ingestor in Python: it vets orders for Headgate, and prints those that it is sent.

Usage: python3 service.py [PORT]
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, TypedDict


class Record(TypedDict):
    """One line of a batch."""

    id: str
    stream: str
    op: Literal["add", "update", "delete"]
    timestamp: int
    key: str | None
    headers: dict[str, str]
    value: Any


def is_valid(record: Record) -> bool:
    """Say whether the record is a delete, or an order with a positive total."""
    order = record["value"]
    total = order.get("total") if isinstance(order, dict) else None
    return record["op"] == "delete" or (isinstance(total, int | float) and total > 0)


class Handler(BaseHTTPRequestHandler):
    """Serves /validate and /records."""

    def do_POST(self) -> None:
        """Answer 422 if a line is bad; else keep the batch, unless only asked about it."""
        body = self.rfile.read(int(self.headers["Content-Length"]))
        records: list[Record] = [json.loads(line) for line in body.splitlines()]
        errors = [
            {"record": line, "path": "total", "message": "must be more than 0"}
            for line, record in enumerate(records)
            if not is_valid(record)
        ]
        if self.path == "/records" and not errors:
            # A real service would skip the ids that it has seen, and commit before it answers.
            for record in records:
                print(record["op"], record["key"], json.dumps(record["value"]), flush=True)
        self.send_response(422 if errors else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"errors": errors}).encode())


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 9000
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
