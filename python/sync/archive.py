"""The plainest tar there is: regular files, named by number. `tarfile` spends longer on a header than the disk does."""

from __future__ import annotations

import errno
import zlib
from typing import Callable, Iterator, NamedTuple

from resident.call import CHUNK

BLOCK = 512
_GZIP = 31
_SAMPLE = 8 << 10
_TAIL = b"0" + bytes(100) + b"ustar\x0000" + bytes(247)


class Header(NamedTuple):
    name: bytes
    mode: int
    size: int
    mtime: int


class Reader:
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._piece: memoryview = memoryview(b"")

    def header(self) -> Header:
        block = b"".join(self._take(BLOCK))
        return Header(block[:100].rstrip(b"\0"), *map(_number, (block[100:108], block[124:136], block[136:148])))

    def body(self, size: int) -> Iterator[memoryview]:
        yield from self._take(size)
        for _ in self._take(-size % BLOCK):
            pass

    def _take(self, size: int) -> Iterator[memoryview]:
        while size > 0:
            if not self._piece:
                self._piece = memoryview(next(self._pieces, b""))
            if not self._piece:
                raise OSError(errno.EIO, "The archive was cut short")
            part, self._piece = self._piece[:size], self._piece[size:]
            size -= len(part)
            yield part


class Writer:
    """With `compress`, it writes one gzip member for each batch, and spends time only on those that shrink."""

    def __init__(self, send: Callable[[bytes], object], compress: bool) -> None:
        self._send = send
        self._compress = compress
        self._batch = bytearray()

    def header(self, name: int, mode: int, size: int) -> None:
        digits = b"%011o\0" % size if size < 8**11 else b"\x80" + size.to_bytes(11, "big")
        head = (b"%d" % name).ljust(100, b"\0") + b"%07o\0%07o\0%07o\0%s%011o\0" % (mode, 0, 0, digits, 0)
        self.write(b"%s%06o\0 %s" % (head, sum(head) + 8 * ord(" ") + _TAIL_SUM, _TAIL))

    def write(self, data: bytes) -> None:
        self._batch += data
        if len(self._batch) >= CHUNK:
            self._flush()

    def finish(self) -> None:
        self._batch += bytes(2 * BLOCK)
        self._flush()

    def _flush(self) -> None:
        data = bytes(self._batch)
        self._batch.clear()
        if self._compress:
            sample = data[len(data) // 2 :][:_SAMPLE]
            member = zlib.compressobj(int(len(zlib.compress(sample, 1)) < 0.8 * len(sample)), wbits=_GZIP)
            data = member.compress(data) + member.flush()
        self._send(data)


_TAIL_SUM = sum(_TAIL)


def inflate(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """The host keeps each gzip member small, so none can fill the memory."""
    member = zlib.decompressobj(_GZIP)
    for piece in pieces:
        while piece:
            if data := member.decompress(piece):
                yield data
            piece = member.unused_data
            if member.eof:
                member = zlib.decompressobj(_GZIP)


def _number(field: bytes) -> int:
    return int.from_bytes(field[1:], "big") if field[0] & 0x80 else int(field.strip(b"\0 ") or b"0", 8)
