"""Runs one command, and returns its exit code and the shell's state."""

from __future__ import annotations

import contextlib

from resident import shell as shells
from resident import system
from resident.budget import Budget
from resident.call import Call
from resident.shell import Shell


def execute(call: Call) -> None:
    prelude = call.remembered["prelude"]
    memory_kills = system.memory_kills()
    shell = Shell(prelude, inherit=True) if call.params["inherit"] else shells.take(prelude)
    shell.run(call.body)
    with contextlib.closing(shell), contextlib.closing(Budget(call, call.params["budget"])) as output:
        returncode, interrupted = shell.relay(call, output.add, feed=call.params["hasStdin"])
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


def _read_state(call: Call, shell: Shell) -> tuple[bytes, bool]:
    """Returns the state, less the functions if the host has those already, and whether it has."""
    state = shell.state.read(call.params["maxStateBytes"] + 1)
    functions = call.remembered["functions"]
    if state.endswith(b"\0" + functions + b"\0"):
        return state[: -len(functions) - 1] + b"\0", True
    return state, not state
