"""Keeps a flood of output in the sandbox: all of it goes to a spill file, and only its two ends go to the host."""

from __future__ import annotations

import contextlib
import os
from collections import deque
from typing import Any

from resident import lifetime
from resident.call import Call
from resident.channel import write_all

MAX_SPILL_BYTES = 256 << 20
MAX_TOTAL_SPILL_BYTES = 1 << 30

_MERGED_PIECE_BYTES = 16 << 10
_finished_spills: deque[tuple[str, int]] = deque()


class Budget:
    def __init__(self, call: Call, budget: dict[str, Any] | None) -> None:
        self.skipped = 0
        self._call = call
        self._limit: int | None = budget.get("bytes") if budget else None
        self._live: bool = budget["live"] if budget else True
        self._total = 0
        self._before_spill = bytearray()
        self._spill: _Spill | None = None
        self._lanes: dict[int, _Lane] = {}
        self._turn = 0
        self._last_lane = 0

    @property
    def spill_path(self) -> str | None:
        return self._spill and self._spill.path

    def add(self, lane: int, data: bytes) -> None:
        if self._limit is None:
            self._call.write(data, lane)
            return
        self._total += len(data)
        if self._total <= self._limit:
            self._before_spill += data
        else:
            self._spill = self._spill or _Spill(self._before_spill)
            self._spill.write(data)
        if self._live or self._total - len(data) < self._limit:
            self._call.write(data, lane)
            return
        if lane != self._last_lane:
            self._turn += 1
            self._last_lane = lane
        self.skipped += self._lanes.setdefault(lane, _Lane(self._limit)).hold(self._turn, data)

    def flush(self) -> None:
        """Sends what was held back, in the order in which it was written."""
        pieces = [(turn, lane, data) for lane, held in self._lanes.items() for turn, data in (*held.head, *held.tail)]
        for _, lane, data in sorted(pieces, key=lambda piece: piece[0]):
            self._call.write(bytes(data), lane)
        self._lanes.clear()

    def close(self) -> None:
        if self._spill:
            self._spill.close()


class _Lane:
    """Holds at least the first and the last `limit` bytes of one stream."""

    def __init__(self, limit: int) -> None:
        self.head: deque[tuple[int, bytearray]] = deque()
        self.tail: deque[tuple[int, bytearray]] = deque()
        self._limit = limit
        self._head_bytes = 0
        self._tail_bytes = 0

    def hold(self, turn: int, data: bytes) -> int:
        """Returns how many bytes had to be let go."""
        if self._head_bytes < self._limit:
            self._head_bytes += len(data)
            _append(self.head, turn, data)
            return 0
        self._tail_bytes += len(data)
        _append(self.tail, turn, data)
        before = self._tail_bytes
        while self.tail and self._tail_bytes - len(self.tail[0][1]) >= self._limit:
            self._tail_bytes -= len(self.tail.popleft()[1])
        return before - self._tail_bytes


def _append(pieces: deque[tuple[int, bytearray]], turn: int, data: bytes) -> None:
    if pieces and pieces[-1][0] == turn and len(pieces[-1][1]) < _MERGED_PIECE_BYTES:
        pieces[-1][1].extend(data)
    else:
        pieces.append((turn, bytearray(data)))


class _Spill:
    """If the disk refuses it, `path` becomes None and the command goes on."""

    def __init__(self, start: bytearray) -> None:
        self.path: str | None = None
        self._fd = -1
        self._size = 0
        with contextlib.suppress(OSError):
            path = os.path.join(lifetime.scratch_folder(), f"output-{os.urandom(6).hex()}")
            self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            self.path = path
        self.write(bytes(start))
        start.clear()

    def write(self, data: bytes) -> None:
        if not self.path or self._size >= MAX_SPILL_BYTES:
            return
        data = data[: MAX_SPILL_BYTES - self._size]
        try:
            write_all(self._fd, data)
            self._size += len(data)
        except OSError:
            _remove(self.path)
            self.path = None

    def close(self) -> None:
        if self._fd != -1:
            os.close(self._fd)
        if self.path:
            _finished_spills.append((self.path, self._size))
        while sum(size for _, size in _finished_spills.copy()) > MAX_TOTAL_SPILL_BYTES:
            _remove(_finished_spills.popleft()[0])


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
