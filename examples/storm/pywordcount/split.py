"""A bolt that splits lines into words. It runs under Tine and under Apache Storm."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Python takes four control characters for spaces that Unicode and Go do not.
WORD = re.compile(r"[\S\x1c-\x1f]+")


def receive() -> Iterator[dict[str, Any]]:
    """Yields the host's messages, until it closes the input."""
    lines: list[bytes] = []
    for line in sys.stdin.buffer:
        if line == b"end\n":
            yield json.loads(b"".join(lines))
            lines.clear()
        else:
            lines.append(line)


def send(*messages: dict[str, object]) -> None:
    sys.stdout.write("".join(json.dumps(message) + "\nend\n" for message in messages))
    sys.stdout.flush()


def main() -> None:
    messages = receive()
    Path(next(messages)["pidDir"], str(os.getpid())).touch()
    send({"pid": os.getpid()})
    for message in messages:
        if message["stream"] == "__heartbeat":
            send({"command": "sync"})
            continue
        emit = {"command": "emit", "anchors": [message["id"]], "need_task_ids": False}
        words = WORD.findall(message["tuple"][0])
        send(*({**emit, "tuple": [word]} for word in words), {"command": "ack", "id": message["id"]})


if __name__ == "__main__":
    main()
