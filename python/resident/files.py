"""The operations behind `env.files`."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
from itertools import islice

from resident import lifetime
from resident.call import CHUNK, Call
from resident.channel import encode_message, write_all

_TYPES = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}
# A batch must fit in one piece of data even if every name is as long as can be, and wholly escaped.
_BATCH = 128


def read(call: Call) -> None:
    path = call.params["path"]
    left: int | None = call.params["length"]
    _require_regular_file(os.stat(path), path)
    with open(path, "rb", buffering=0) as file:
        file.seek(call.params["offset"])
        while data := file.read(CHUNK if left is None else min(CHUNK, left)):
            call.check()
            call.write(data)
            left = None if left is None else left - len(data)


def write(call: Call) -> None:
    if call.params["path"].endswith("/"):
        raise _error(errno.EISDIR, call.params["path"])
    path = os.path.realpath(call.params["path"])
    folder = os.path.dirname(path)
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
        os.makedirs(folder, exist_ok=True)
    if old:
        _require_regular_file(old, path)
    if not os.access(path if old else folder, os.W_OK):
        raise _error(errno.EROFS if os.statvfs(folder).f_flag & os.ST_RDONLY else errno.EACCES, path)
    # A new file could not take the place of one that is linked twice or is someone else's.
    in_place = old and (old.st_nlink > 1 or old.st_uid != os.geteuid() or not os.access(folder, os.W_OK))
    staged = os.path.join(lifetime.scratch_folder() if in_place else folder, f".guesthouse-{os.urandom(6).hex()}")
    mode: int | None = call.params["mode"]
    try:
        _stage(call, staged, stat.S_IMODE(old.st_mode) if old and mode is None else mode)
        if in_place or not _try_to_replace(staged, path):
            _overwrite(call, staged, path)
            if mode is not None:
                os.chmod(path, mode)
    except OSError as error:
        error.filename = path
        raise
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(staged)


def list_folder(call: Call) -> None:
    with os.scandir(call.params["path"]) as entries:
        while batch := list(islice(entries, _BATCH)):
            call.check()
            described: list[dict[str, object]] = []
            for entry in batch:
                with contextlib.suppress(FileNotFoundError):  # removed meanwhile
                    described.append(_describe(entry.name, entry.stat(follow_symlinks=False)))
            call.write(encode_message(described))


def describe(call: Call) -> dict[str, object]:
    path = call.params["path"]
    return _describe(os.path.basename(path.rstrip("/")), os.stat(path))


def remove(call: Call) -> None:
    path = call.params["path"].rstrip("/") or "/"
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
    elif call.params["recursive"]:
        with call.advancing_in_library():
            shutil.rmtree(path)
    else:
        os.rmdir(path)


def _stage(call: Call, path: str, mode: int | None) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else 0o600)
    try:
        while data := call.read():
            write_all(fd, data)
        if mode is not None:
            os.fchmod(fd, mode)
    finally:
        os.close(fd)


def _overwrite(call: Call, staged: str, path: str) -> None:
    with open(staged, "rb") as source, open(path, "wb") as target:
        target.writelines(call.advancing(iter(lambda: source.read(CHUNK), b"")))


def _try_to_replace(staged: str, path: str) -> bool:
    try:
        os.replace(staged, path)
    except OSError as error:
        if error.errno == errno.EBUSY:  # a mount point
            return False
        raise
    return True


def _describe(name: str, status: os.stat_result) -> dict[str, object]:
    return {
        "name": name,
        "type": _TYPES.get(stat.S_IFMT(status.st_mode), "other"),
        "size": status.st_size,
        "mode": stat.S_IMODE(status.st_mode),
        "mtimeMs": status.st_mtime_ns / 1e6,
    }


def _require_regular_file(status: os.stat_result, path: str) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise _error(errno.EISDIR, path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file; use a command for a pipe or a device", path)


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)
