"""What differs between Linux and other systems."""

from __future__ import annotations

import contextlib
import os
import resource
import sys
from importlib import import_module
from typing import Callable, NamedTuple

LINUX = sys.platform == "linux"

_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36
_SPARE_FD = 3
_WANTED_FILES = 10_240  # the most that macOS allows
_FILE_LIMITS = resource.getrlimit(resource.RLIMIT_NOFILE)


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    zombie: bool


def _find_prctl() -> Callable[..., int] | None:
    try:
        return import_module("ctypes").CDLL(None).prctl if LINUX else None
    except (ImportError, OSError):  # a static or trimmed Python
        return None


_prctl = _find_prctl()


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant whose own parent ends, where the system can."""
    if _prctl:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def raise_file_limit() -> None:
    """Each running command takes seven descriptors, and the usual limit is 1024 or 256."""
    soft, hard = _FILE_LIMITS
    wanted = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(_WANTED_FILES, hard)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):  # a call that runs short says so
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def restore_file_limit() -> None:
    """Commands get the limit that the sandbox gave us."""
    with contextlib.suppress(ValueError, OSError):  # a sandbox that lets no limit be set
        resource.setrlimit(resource.RLIMIT_NOFILE, _FILE_LIMITS)


def set_name(name: str) -> None:
    if _prctl:
        _prctl(_PR_SET_NAME, name.encode(), 0, 0, 0)


def processes() -> list[Process]:
    if LINUX and os.path.exists("/proc/self/stat"):
        return [process for name in os.listdir("/proc") if name.isdigit() and (process := _read_process(name))]
    subprocess = import_module("subprocess")
    command = ["ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "stat="]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as ps:
        rows = [line.split() for line in ps.stdout]
    found = (Process(int(pid), int(parent), int(group), state.startswith(b"Z")) for pid, parent, group, state in rows)
    return [process for process in found if process.pid != ps.pid]


def _read_process(pid: str) -> Process | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            fields = file.read(1024).rpartition(b")")[2].split()
    except OSError:  # it has just ended
        return None
    # A process whose first thread has ended shows as a zombie while the others run.
    return (
        Process(int(pid), int(fields[1]), int(fields[2]), fields[0] == b"Z" and fields[17] == b"1") if fields else None
    )


def close_all_but(*kept: int) -> None:
    """Closes every descriptor above stderr that a forked child has no business holding."""
    try:
        highest = max(map(int, os.listdir("/proc/self/fd" if LINUX else "/dev/fd")))
    except OSError:
        highest = 4096
    for fd in range(_SPARE_FD, highest + 1):
        if fd not in kept:
            with contextlib.suppress(OSError):  # most are not open
                os.close(fd)


def _find_memory_events() -> str | None:
    candidates = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"]
    with contextlib.suppress(OSError), open("/proc/self/cgroup") as groups:
        own = [line.strip()[3:] for line in groups if line.startswith("0::")]
        candidates[:0] = [f"/sys/fs/cgroup{path}/memory.events" for path in own]
    return next(filter(os.path.exists, candidates), None)


_memory_events = _find_memory_events() if LINUX else None


def memory_kills() -> int:
    """How many processes of this control group the kernel has killed for memory, or 0 where it does not say."""
    if not _memory_events:
        return 0
    with open(_memory_events, "rb", buffering=0) as file:
        words = file.read(1024).split()
    return int(words[words.index(b"oom_kill") + 1]) if b"oom_kill" in words else 0
