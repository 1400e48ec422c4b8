"""Runs a live process, on pipes or on a terminal."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import struct
import termios
from typing import Any

from resident import shell
from resident.call import Call
from resident.mailbox import Mailbox
from resident.streams import Streams


def spawn(call: Call) -> None:
    terminal: dict[str, int] | None = call.params["terminal"]
    with contextlib.closing(Mailbox(call.body)) as script:
        arguments = ["-c", f'. "$1"; command set --; {call.params["command"]}', shell.NAME, script.path]
        process = Streams(
            [*shell.COMMAND, *arguments], shell.UNNAMEABLE, _open_terminal(terminal) if terminal else None
        )
        with contextlib.closing(process):
            call.on_note(lambda note, _: _obey(process, note))
            ending = process.relay(call, lambda lane, data: call.write(data, lane), feed=True)
            call.finish(ending._asdict())


def _obey(process: Streams, note: dict[str, Any]) -> None:
    if "resize" in note:
        _resize(next(iter(process.lanes)), note["resize"])
    elif number := getattr(signal, note["signal"], None):
        process.job.signal(int(number))


def _open_terminal(size: dict[str, int]) -> tuple[int, int]:
    master, slave = os.openpty()
    _resize(master, size)
    attributes = termios.tcgetattr(slave)
    attributes[0] |= 0x4000  # IUTF8, which Python names only from 3.13: backspace erases a whole character
    termios.tcsetattr(slave, termios.TCSANOW, attributes)
    return master, slave


def _resize(master: int, size: dict[str, int]) -> None:
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("HHHH", size["rows"], size["cols"], 0, 0))
