"""Shells that wait for a command. One is always started ahead, so that a call does not pay for starting it."""

from __future__ import annotations

import contextlib
import os
import threading

from resident.mailbox import Mailbox
from resident.streams import Streams


def _find_shell() -> str:
    folders = [*os.get_exec_path(), "/bin", "/usr/bin"]
    paths = (os.path.join(folder, name) for name in ("bash", "sh") for folder in folders if os.path.isabs(folder))
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), "/bin/sh")


_PROGRAM = _find_shell()
NAME = os.path.basename(_PROGRAM)
COMMAND = [_PROGRAM, "--norc", "--noprofile"] if NAME == "bash" else [_PROGRAM]
# Bash can read a file without a fork.
_READ = 'IFS= command read -r -d "" __gh_text <"{}"' if NAME == "bash" else '__gh_text=$(command -p cat "{}")'
# Runs the prelude ($1), waits for a newline on stdin, runs the call's script ($2), and then the command.
# It is one line, so that the command's own lines count from 1.
_LOADER = (
    f'__gh_state=$3; {_READ.format("$1")}; eval "$__gh_text"; command read -r __gh_text || command exit; '
    f'{_READ.format("$2")}; command eval "$__gh_text"; eval "$__gh_command"'
)
# A shell cannot hold a name such as `discovery.type`, but it hands one on to its children.
UNNAMEABLE = {name: value for name, value in os.environb.items() if not name.replace(b"_", b"a").isalnum()}


class Shell(Streams):
    def __init__(self, prelude: bytes, inherit: bool = False) -> None:
        self._prelude = prelude
        with contextlib.ExitStack() as files:
            boxes = [files.enter_context(contextlib.closing(Mailbox(content))) for content in (prelude, b"", b"")]
            _, self._script, self.state = boxes
            argv = [*COMMAND, "-c", _LOADER, NAME, *(box.path for box in boxes)]
            super().__init__(argv, os.environb if inherit else UNNAMEABLE)
            self._files = files.pop_all()

    def is_ready_for(self, prelude: bytes) -> bool:
        return self._prelude == prelude and self.state.exists() and not self.job.has_ended()

    def run(self, script: bytes) -> None:
        """Sets the shell going. `relay` must follow."""
        try:
            self._script.write(script)
            with contextlib.suppress(BrokenPipeError):  # its job says why it ended
                os.write(self.stdin, b"\n")
        except OSError:
            self.dismiss()
            raise

    def dismiss(self) -> None:
        """Ends a shell that was given no command."""
        os.close(self.stdin)
        with contextlib.closing(self):
            self.job.wait()

    def close(self) -> None:
        self._files.close()
        super().close()


_spare: Shell | None = None
_spare_lock = threading.Lock()


def take(prelude: bytes) -> Shell:
    global _spare
    with _spare_lock:
        spare, _spare = _spare, None
    if spare and spare.is_ready_for(prelude):
        return spare
    if spare:
        spare.dismiss()
    return Shell(prelude)


def prepare(prelude: bytes) -> None:
    global _spare
    # If a spare cannot be started, the next call tries for itself and reports why.
    with _spare_lock, contextlib.suppress(OSError):
        _spare = _spare or Shell(prelude)
