"""Print the records of W&B's offline files as JSON, parsed with its own protocol buffers."""

import json
import struct
import sys
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

_BLOCK, _HEADER, _WHOLE, _LAST = 2**15, 7, 1, 4


def records(content):
    """The file is a LevelDB log: blocks of pieces, each with a checksum, a length and its place in a record."""
    at, record = _HEADER, b""
    while at + _HEADER <= len(content):
        _, length, place = struct.unpack_from("<IHB", content, at)
        record += content[at + _HEADER : (at := at + _HEADER + length)]
        if place in (_WHOLE, _LAST):
            yield Record.FromString(record)
            record = b""
        if -at % _BLOCK < _HEADER:
            at += -at % _BLOCK


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


found = {"run": [], "history": [], "exit": []}
for file in sorted(Path(sys.argv[1]).glob("offline-run-*/*.wandb")):
    for record in records(file.read_bytes()):
        if record.HasField("run"):
            run = record.run
            found["run"].append(
                {"id": run.run_id, "project": f"{run.entity}/{run.project}"} | values(run.config.update)
            )
        elif record.HasField("history"):
            found["history"].append(values(record.history.item))
        elif record.HasField("exit"):
            found["exit"].append(record.exit.exit_code)
print(json.dumps(found))
