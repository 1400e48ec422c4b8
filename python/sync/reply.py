"""A list of any length as a reply."""

from __future__ import annotations

from typing import Iterable

from resident.call import Call
from resident.channel import encode_message

_BATCH = 500


def send_list(call: Call, items: Iterable[object]) -> list[object]:
    """Sends full batches as lines of JSON. The rest is for the call's result, so a short list costs one frame."""
    batch: list[object] = []
    for item in call.advancing(items):
        batch.append(item)
        if len(batch) == _BATCH:
            call.check()
            call.write(encode_message(batch))
            batch = []
    return batch
