"""Takes a tar stream from the host: numbered files, and last the steps that put them in place."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import shutil
import stat
from typing import Any, Iterator

from resident.call import CHUNK, Call
from resident.lifetime import remove_tree
from sync.archive import Reader, inflate
from sync.disk import GONE, digest_file, is_recent, join, root_of, stamp_of
from sync.reply import send_list

# What the disk answers when a path has changed since it was checked.
_RACED = (errno.EEXIST, errno.ENOTEMPTY, errno.ENOENT)


def receive(call: Call) -> list[object]:
    root = root_of(call)
    stage = _make_stage(os.path.dirname(root) if call.params["single"] else root, call)
    try:
        pieces = _read_parcel(call.params["parcel"]) if "parcel" in call.params else iter(call.read, b"")
        steps = _unpack(Reader(inflate(pieces) if call.params["compress"] else pieces), stage)
        commit = _Commit(call, root)
        # All steps are taken before any is reported, so that a link that breaks now cannot stop them halfway.
        outcomes = [commit.take(b"%s/%d" % (stage, index), *step) for index, *step in steps]
    finally:
        remove_tree(os.fsdecode(stage))
    return send_list(call, outcomes)


def _make_stage(parent: bytes, call: Call) -> bytes:
    os.makedirs(parent, exist_ok=True)
    prefix: bytes = call.params["stage"].encode()
    for name in os.listdir(parent) if call.params["sweep"] else []:
        if name.startswith(prefix):
            remove_tree(os.fsdecode(os.path.join(parent, name)))
    stage = os.path.join(parent, prefix + os.urandom(4).hex().encode())
    os.mkdir(stage, 0o700)
    return stage


def _read_parcel(path: str) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        yield from iter(lambda: file.read(CHUNK), b"")


def _unpack(archive: Reader, stage: bytes) -> list[list[Any]]:
    while (header := archive.header()).name != b"steps":
        fd = os.open(b"%s/%d" % (stage, int(header.name)), os.O_WRONLY | os.O_CREAT | os.O_EXCL, header.mode)
        try:
            for part in archive.body(header.size):
                while part:
                    part = part[os.write(fd, part) :]
            os.utime(fd, (header.mtime, header.mtime))
        finally:
            os.close(fd)
    return json.loads(b"".join(archive.body(header.size)))


class _Commit:
    def __init__(self, call: Call, root: bytes) -> None:
        self._call = call
        self._root = root
        # Whether each path is a real folder that may be written in: not a link, and not one whose step was refused.
        self._enterable = {"": True}

    def take(self, staged: bytes, path: str, expect: list[Any] | None, put: list[Any] | None) -> list[object] | None:
        """`expect` is a kind, a stamp and a content. `put` is a kind, a mode and a link's target."""
        place = join(self._root, path)
        made_folder = put is not None and put[0] == "folder"
        if path == "" and made_folder:
            return ["", False]  # it was made to hold the stage
        done = self._can_enter(path.rpartition("/")[0]) and self._try(staged, place, expect, put)
        if made_folder or (expect and expect[0] == "folder"):
            self._enterable[path] = done and made_folder
        if not done:
            return None
        if not put or put[0] != "file":
            return ["", False]
        # Any write sets the time to now, so an older one shows that these are still the bytes that came.
        status = os.lstat(place)
        return [stamp_of(status), is_recent(status.st_mtime_ns, status)]

    def _can_enter(self, folder: str) -> bool:
        if folder not in self._enterable:
            place = join(self._root, folder)
            is_real = os.path.isdir(place) and not os.path.islink(place)
            self._enterable[folder] = is_real and self._can_enter(folder.rpartition("/")[0])
        return self._enterable[folder]

    def _try(self, staged: bytes, place: bytes, expect: list[Any] | None, put: list[Any] | None) -> bool:
        try:
            if not self._holds(place, expect):
                return False
            _change(staged, place, expect[0] if expect else None, put)
        except OSError as error:
            if error.errno in _RACED:
                return False
            raise OSError(error.errno, error.strerror, place.decode(errors="replace")) from error
        return True

    def _holds(self, place: bytes, expect: list[Any] | None) -> bool:
        try:
            status = os.lstat(place)
        except OSError as error:
            if error.errno in GONE:
                return expect is None
            raise
        if expect is None:
            return False
        kind, stamp, content = expect
        if kind == "folder":
            return stat.S_ISDIR(status.st_mode)
        if kind == "link":
            return stat.S_ISLNK(status.st_mode) and os.readlink(place) == content.encode("latin1")
        return stamp_of(status) == stamp and (not content or digest_file(self._call, place) == content)


def _change(staged: bytes, place: bytes, found: str | None, put: list[Any] | None) -> None:
    if found == "folder" and put and os.listdir(place):
        os.rename(place, b"%s.conflict-%s" % (place, os.urandom(4).hex().encode()))
    elif found == "folder":
        os.rmdir(place)
    elif found and (not put or put[0] == "folder"):
        os.unlink(place)
    if not put:
        return
    kind, mode, target = put
    if kind == "folder":
        os.mkdir(place, mode | 0o700)
        return
    if kind == "link":
        os.symlink(target.encode("latin1"), staged)
    elif found:
        os.utime(staged)  # a changed file must look new to `make`, whatever the host's clock says
    _replace(staged, place)


def _replace(staged: bytes, place: bytes) -> None:
    try:
        os.rename(staged, place)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        beside = os.path.join(os.path.dirname(place), os.path.basename(os.path.dirname(staged)) + b"-copy")
        try:
            shutil.copy2(os.fsdecode(staged), os.fsdecode(beside), follow_symlinks=False)
            os.rename(beside, place)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(beside)
