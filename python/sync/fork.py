"""Copies a synced folder inside the sandbox."""

from __future__ import annotations

import errno
import os

from resident.call import CHUNK, Call
from resident.channel import write_all
from sync.disk import Outcome, join, open_file, root_of, written
from sync.reply import send_list


def copy(call: Call) -> list[object]:
    """Makes each of `entries` (a path, a kind, a mode and a link's target) under `to`, and returns their stamps."""
    root, to = root_of(call), call.params["to"].encode("latin1")
    os.makedirs(os.path.dirname(to), exist_ok=True)
    return send_list(
        call, (_copy(call, join(root, path), join(to, path), *put) for path, *put in call.params["entries"])
    )


def _copy(call: Call, source: bytes, place: bytes, kind: str, mode: int, target: str) -> Outcome:
    if kind == "folder":
        os.mkdir(place, mode | 0o700)
    elif kind == "link":
        os.symlink(target.encode("latin1"), place)
    else:
        return written(_copy_file(call, source, place))
    return "", False


def _copy_file(call: Call, source: bytes, place: bytes) -> os.stat_result:
    opened = open_file(source)
    if not opened:
        raise OSError(errno.ENOENT, "A synced file is missing", source.decode(errors="replace"))
    fd, status = opened
    try:
        out = os.open(place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode & 0o777)
        try:
            while data := os.read(fd, CHUNK):
                write_all(out, data)
                call.advance()
            os.utime(out, ns=(status.st_atime_ns, status.st_mtime_ns))
            return os.fstat(out)
        finally:
            os.close(out)
    finally:
        os.close(fd)
