"""Finds and ends the processes that descend from this one."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from typing import Callable, Collection

from resident import system
from resident.system import Process

TERM_GRACE_SECONDS = 1.5
# A process that is stuck in the kernel, or that runs as another user, may never go.
_GIVE_UP_SECONDS = 5


def descendants(also: Callable[[Process], bool] = lambda _: False, spared: Collection[int] = ()) -> list[Process]:
    """Lists living descendants, parents first. `also` picks more roots, for systems where orphans are not adopted."""
    everyone = system.processes()
    children: dict[int, list[Process]] = {}
    for process in everyone:
        children.setdefault(process.parent, []).append(process)
    found: dict[int, Process] = {}
    queue = [*children.get(os.getpid(), ()), *filter(also, everyone)]
    for process in queue:
        if process.pid not in found and process.pid not in spared:
            found[process.pid] = process
            queue += children.get(process.pid, ())
    return [process for process in found.values() if not process.zombie]


def end(group: int | None = None, spared: Collection[int] = ()) -> None:
    """Sends TERM to every descendant and every member of `group`, and KILL to those that outlast the grace."""
    started = time.monotonic()
    asked: set[int] = set()
    pause = 0.002
    while living := descendants(lambda process: process.group == group or _is_lost(process, asked), spared):
        waited = time.monotonic() - started
        if waited > _GIVE_UP_SECONDS:
            return
        pids = {process.pid for process in living}
        first_round = not asked
        for process in living:
            if waited > TERM_GRACE_SECONDS:
                _signal(process.pid, signal.SIGKILL)
            # What a TERM handler starts in order to clean up is left to finish.
            elif process.pid not in asked and (first_round or process.parent not in pids):
                asked.add(process.pid)
                _signal(process.pid, signal.SIGTERM)
                _signal(process.pid, signal.SIGCONT)
        time.sleep(pause)
        pause = min(pause * 2, 0.05)


def signal_all(number: int, group: int | None) -> None:
    for process in descendants(lambda process: process.group == group):
        _signal(process.pid, number)


def _is_lost(process: Process, asked: set[int]) -> bool:
    """Without adoption, a process that outlives its parent drops out of the tree halfway through."""
    return not system.LINUX and process.pid in asked


def _signal(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
