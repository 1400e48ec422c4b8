"""Finds out in the template what this system can enforce, and enforces exactly that in each Guest."""

from __future__ import annotations

import _thread
import contextlib
import functools
import os
import resource
import shutil
import sys
from typing import Any, Callable

from guest import kernel, landlock, seccomp, syscalls
from resident import system

_THREAD_STACK_BYTES = 2 << 20
_MAX_TASKS = 256
_MAX_OPEN_FILES = 1024


class Confinement:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._steps: dict[str, Callable[[], object]] = {}
        self._landlock: landlock.Landlock | None = None
        # A pool with a thread and a buffer for each core would use up the memory limit on a large machine.
        for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
            os.putenv(name, "1")
        _thread.stack_size(_THREAD_STACK_BYTES)

    @property
    def allows_processes(self) -> bool:
        return self._settings["subprocess"] or "seccomp" not in self._steps

    def rehearse(self) -> list[str]:
        """Tries each measure in a process of its own, keeps those that work, and returns their names."""
        self._steps = {name: step for name, step in self._limits().items() if _works(step)}
        if system.LINUX and _works(kernel.die_with_parent):
            kernel.use_one_arena()
            self._steps["tether"] = kernel.die_with_parent
            if self._settings["confine"] and _works(kernel.drop_privileges):
                self._steps["privileges"] = kernel.drop_privileges
                self._rehearse_landlock()
                self._rehearse_seccomp()
        return [*self._steps, *(["landlock"] if self._landlock else [])]

    def begin(self, scratch: str, unwanted_fds: range) -> None:
        """Enforces all but the file rules. A failure here ends the Guest: it never runs with less than was promised."""
        if self.allows_processes:
            system.adopt_orphans()
        if self._landlock:
            self._landlock.begin(lowest_fd=unwanted_fds.stop)
            self._landlock.allow(scratch, landlock.WRITE)
        os.closerange(unwanted_fds.start, unwanted_fds.stop)
        for step in self._steps.values():
            step()

    def complete(self, workspace: dict[str, Any] | None) -> None:
        if self._landlock:
            if workspace:
                self._landlock.allow(workspace["path"], landlock.READ if workspace["readOnly"] else landlock.WRITE)
            self._landlock.enforce()

    def _limits(self) -> dict[str, Callable[[], object]]:
        cpu = self._settings["cpuSeconds"]
        limits: dict[str, Callable[[], object]] = {
            "core": _limit(resource.RLIMIT_CORE, 0),
            "cpu": _limit(resource.RLIMIT_CPU, cpu, cpu + 1),
            "fileSize": _limit(resource.RLIMIT_FSIZE, self._settings["maxFileBytes"]),
            "openFiles": _limit(resource.RLIMIT_NOFILE, _MAX_OPEN_FILES),
        }
        with contextlib.suppress(FileNotFoundError):  # other systems accept these limits, and ignore them
            # The interpreter and what it has preloaded are not charged to the program.
            in_use = int(_read("/proc/self/statm").split()[0]) * resource.getpagesize()
            limits["memory"] = _limit(resource.RLIMIT_AS, in_use + self._settings["memory"])
            if os.getuid() != 0:  # the kernel exempts root
                limits["tasks"] = _limit_tasks
        return limits

    def _rehearse_landlock(self) -> None:
        try:
            rules = landlock.Landlock(landlock.installation(self._settings["subprocess"]) + self._settings["readable"])
        except OSError:
            return
        if _works(kernel.drop_privileges, rules.begin, rules.enforce):
            self._landlock = rules

    def _rehearse_seccomp(self) -> None:
        machine = os.uname().machine
        if machine not in syscalls.ARCHITECTURES or sys.maxsize < 1 << 32:
            return
        version = self._landlock.version if self._landlock else 0
        step = functools.partial(
            seccomp.enforce, seccomp.compile_filter(machine, self._settings["subprocess"], version)
        )
        if _works(kernel.drop_privileges, step):
            self._steps["seccomp"] = step
            # No mode or time can be changed, so a copy goes without them where it would otherwise fail.
            shutil.copymode = shutil.copystat = _skip


def _skip(*_arguments: object, **_options: object) -> None:
    pass


def _limit(kind: int, soft: int, hard: int | None = None) -> Callable[[], None]:
    ceiling = resource.getrlimit(kind)[1]
    ceiling = sys.maxsize if ceiling == resource.RLIM_INFINITY else ceiling
    return functools.partial(resource.setrlimit, kind, (min(soft, ceiling), min(hard or soft, ceiling)))


def _limit_tasks() -> None:
    """The kernel counts all the user's threads against this limit, so it starts from the number that exist."""
    existing = int(_read("/proc/loadavg").split()[3].partition(b"/")[2])
    _limit(resource.RLIMIT_NPROC, existing + _MAX_TASKS)()


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(256)


def _works(*steps: Callable[[], object]) -> bool:
    pid = os.fork()
    if pid == 0:
        try:
            for step in steps:
                step()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0
