"""When the resident ends, and which files go with it."""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import threading
from importlib import import_module

_MIN_CHECKS = 8
_MAX_CHECK_SECONDS = 1.0

_ended = threading.Event()
_grace_seconds = 600.0
_silent_checks = 0
_configured = threading.Event()
_scratch = ""
_disposable: list[str] = []
_token = os.urandom(8).hex()
_owner_fd = -1


def configure(environment_id: str, grace_seconds: float, disposable_folders: list[str]) -> None:
    global _grace_seconds, _scratch, _owner_fd
    signal.alarm(0)  # set by the first stage
    _grace_seconds = grace_seconds
    _configured.set()
    _disposable.extend(os.path.expanduser(folder) for folder in disposable_folders)
    candidates = (os.environ.get("TMPDIR", "/tmp"), "/tmp", "/var/tmp", "/dev/shm", os.path.expanduser("~"))
    parent = next((folder for folder in candidates if os.access(folder, os.W_OK | os.X_OK)), "/tmp")
    _scratch = os.path.abspath(os.path.join(parent, f"guesthouse-{environment_id}"))
    # Commands can run with a full or read-only disk. Whatever needs the folder later gets the error then.
    with contextlib.suppress(OSError):
        _owner_fd = os.open(os.path.join(scratch_folder(), "owner"), os.O_RDWR | os.O_CREAT, 0o600)
        os.write(_owner_fd, _token.encode())


def scratch_folder() -> str:
    """A private folder that is removed when the resident ends. A command may have removed it, so ask each time."""
    os.makedirs(_scratch, mode=0o700, exist_ok=True)
    status = os.lstat(_scratch)
    if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode):
        raise PermissionError(13, "The scratch folder belongs to someone else", _scratch)
    return _scratch


def heard_from_host() -> None:
    global _silent_checks
    _silent_checks = 0


def end() -> None:
    _ended.set()
    _configured.set()


def wait_for_end() -> None:
    """Returns when the channel has closed, a successor has come, or the host has been silent for the whole grace."""
    global _silent_checks
    _configured.wait(_grace_seconds)
    pause = min(_grace_seconds / _MIN_CHECKS, _MAX_CHECK_SECONDS)
    # Counting checks, not time, forgives a sandbox that was itself paused.
    while _silent_checks * pause <= _grace_seconds and not _ended.wait(pause) and not _was_replaced():
        _silent_checks += 1


def tidy_up() -> None:
    if _scratch and not _has_successor():
        for folder in (*_disposable, _scratch):
            # Moved aside first, so that a successor finds it either whole or gone.
            with contextlib.suppress(OSError):
                os.rename(folder, f"{folder}.{_token}")
                folder = f"{folder}.{_token}"
            remove_tree(folder)


def remove_tree(folder: str) -> None:
    """Removes as much as it can, read-only folders included."""
    shutil = import_module("shutil")
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.isdir(folder) and not os.path.islink(folder):
        for parent, names, _ in os.walk(folder):
            for path in (parent, *(os.path.join(parent, name) for name in names)):
                if not os.path.islink(path):
                    with contextlib.suppress(OSError):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _was_replaced() -> bool:
    """The open file still names a successor that has come and gone since the last check."""
    with contextlib.suppress(OSError):
        if os.pread(_owner_fd, len(_token), 0) not in (b"", _token.encode()):
            return True
    return _has_successor()


def _has_successor() -> bool:
    """After a frozen link, the host starts a new resident, and the folders are then that one's."""
    try:
        with open(os.path.join(_scratch, "owner")) as file:
            return file.read() not in ("", _token)
    except OSError:
        return False
