"""Shells that wait for a command. One is always started ahead, so that a call does not pay for starting it."""

from __future__ import annotations

import contextlib
import os
import selectors
import threading

from resident.jobs import Job
from resident.mailbox import Mailbox


def _find_shell() -> str:
    folders = [*os.get_exec_path(), "/bin", "/usr/bin"]
    paths = (os.path.join(folder, name) for name in ("bash", "sh") for folder in folders if os.path.isabs(folder))
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), "/bin/sh")


PROGRAM = _find_shell()
_NAME = os.path.basename(PROGRAM)
_FLAGS = ["--norc", "--noprofile"] if _NAME == "bash" else []
# Bash can read a file without a fork.
_READ = 'IFS= command read -r -d "" __gh_text <"{}"' if _NAME == "bash" else '__gh_text=$(command -p cat "{}")'
# Runs the prelude ($1), waits for a newline on stdin, runs the call's script ($2), and then the command.
# It is one line, so that the command's own lines count from 1.
_LOADER = (
    f'__gh_state=$3; {_READ.format("$1")}; eval "$__gh_text"; command read -r __gh_text || command exit; '
    f'{_READ.format("$2")}; command eval "$__gh_text"; eval "$__gh_command"'
)
# A shell cannot hold a name such as `discovery.type`, but it hands one on to its children.
_UNNAMEABLE = {name: value for name, value in os.environb.items() if not name.replace(b"_", b"a").isalnum()}


class Shell:
    def __init__(self, prelude: bytes, inherit: bool = False) -> None:
        self.prelude = prelude
        with contextlib.ExitStack() as undo, contextlib.ExitStack() as theirs:
            self._prelude, self._script, self.state = (_mailbox(undo, content) for content in (prelude, b"", b""))
            child_stdin, self.stdin = _pipe(theirs, undo)
            self.stdout, child_stdout = _pipe(undo, theirs)
            self.stderr, child_stderr = _pipe(undo, theirs)
            argv = [PROGRAM, *_FLAGS, "-c", _LOADER, _NAME, self._prelude.path, self._script.path, self.state.path]
            self.job = Job(argv, os.environb if inherit else _UNNAMEABLE, [child_stdin, child_stdout, child_stderr])
            undo.pop_all()

    def is_ready_for(self, prelude: bytes) -> bool:
        return self.prelude == prelude and self.state.exists() and not self.job.has_ended()

    def run(self, script: bytes) -> None:
        """Sets the shell going. From here on, closing `stdin` is up to the caller."""
        self._script.write(script)
        with contextlib.suppress(BrokenPipeError):  # its job says why it ended
            os.write(self.stdin, b"\n")

    def close(self) -> None:
        """For when the shell has ended. It waits for any children that were left behind."""
        for mailbox in (self._prelude, self._script, self.state):
            mailbox.close()
        if self.job.left_children:
            self._discard_output()
        os.close(self.stdout)
        os.close(self.stderr)
        self.job.release()

    def dismiss(self) -> None:
        os.close(self.stdin)
        try:
            self.job.wait()
        finally:
            self.close()

    def _discard_output(self) -> None:
        """A background child would block or die if nobody read what it writes."""
        with selectors.PollSelector() as selector:
            for fd in (self.stdout, self.stderr):
                selector.register(fd, selectors.EVENT_READ)
            while selector.get_map():
                for key, _ in selector.select():
                    if not os.read(key.fd, 1 << 16):
                        selector.unregister(key.fd)


def _mailbox(owner: contextlib.ExitStack, content: bytes) -> Mailbox:
    return owner.enter_context(contextlib.closing(Mailbox(content)))


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    read_end, write_end = os.pipe()
    reader.callback(os.close, read_end)
    writer.callback(os.close, write_end)
    return read_end, write_end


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
