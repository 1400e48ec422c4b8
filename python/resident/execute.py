"""Runs one command: feeds it, relays its output, and returns its exit code and the shell's state."""

from __future__ import annotations

import array
import contextlib
import fcntl
import os
import select
import termios
import threading

from resident import shell as shells
from resident import system
from resident.budget import Budget
from resident.call import CHUNK, Call, Cancelled
from resident.channel import write_all
from resident.jobs import Exit
from resident.shell import Shell

STDOUT, STDERR = 1, 2


def execute(call: Call) -> None:
    prelude = call.remembered["prelude"]
    memory_kills = system.memory_kills()
    shell = Shell(prelude, inherit=True) if call.params["inherit"] else shells.take(prelude)
    with contextlib.closing(shell), contextlib.closing(Budget(call, call.params["budget"])) as output:
        returncode, interrupted = _run(call, shell, output)
        output.flush()
        state, same_functions = _read_state(call, shell)
        outcome = {
            "returncode": returncode,
            "interrupted": interrupted,
            "sameFunctions": same_functions,
            "spillPath": output.spill_path,
            "skippedBytes": output.skipped,
            "outOfMemory": returncode != 0 and system.memory_kills() > memory_kills,
        }
        call.finish(outcome, state)
        if same_functions:
            shells.prepare(prelude)


def _run(call: Call, shell: Shell, output: Budget) -> Exit:
    lanes = {shell.stdout: STDOUT, shell.stderr: STDERR}
    try:
        _start(call, shell)
        _relay_until_exit(shell, lanes, output)
    except BaseException:
        shell.job.terminate()
        raise
    finally:
        ending = shell.job.wait()
    # Only what is in the pipes now belongs to the call. A background child may go on writing for ever.
    for fd, lane in lanes.items():
        if waiting := _bytes_waiting(fd):
            output.add(lane, os.read(fd, waiting))
    return ending


def _start(call: Call, shell: Shell) -> None:
    with contextlib.ExitStack() as stdin:
        stdin.callback(os.close, shell.stdin)
        shell.run(call.body)
        call.on_cancel(shell.job.terminate)
        if call.params["hasStdin"]:
            threading.Thread(target=_feed, args=(call, shell), daemon=True).start()
            stdin.pop_all()


def _feed(call: Call, shell: Shell) -> None:
    try:
        while data := call.read():
            write_all(shell.stdin, data)
    except Cancelled:
        call.wait_until_finished()  # so that the command does not take input that was cut short for the whole
    except BrokenPipeError:
        pass  # a command need not read its input
    finally:
        os.close(shell.stdin)


def _relay_until_exit(shell: Shell, lanes: dict[int, int], output: Budget) -> None:
    events = select.poll()
    for fd in (*lanes, shell.job.fileno()):
        events.register(fd, select.POLLIN)
    while True:
        for fd, _ in events.poll():
            if fd not in lanes:
                return
            if data := os.read(fd, CHUNK):
                output.add(lanes[fd], data)
            else:
                events.unregister(fd)


def _bytes_waiting(fd: int) -> int:
    count = array.array("i", [0])
    fcntl.ioctl(fd, termios.FIONREAD, count)
    return count[0]


def _read_state(call: Call, shell: Shell) -> tuple[bytes, bool]:
    """Returns the state, less the functions if the host has those already, and whether it has."""
    state = shell.state.read(call.params["maxStateBytes"] + 1)
    functions = call.remembered["functions"]
    if state.endswith(b"\0" + functions + b"\0"):
        return state[: -len(functions) - 1] + b"\0", True
    return state, not state
