"""A job with its stdin, stdout and stderr, and the relaying of those to and from a call."""

from __future__ import annotations

import contextlib
import errno
import os
import select
import threading
from typing import Callable, Mapping, Sequence

from resident.call import CHUNK, Call, Cancelled
from resident.jobs import Exit, Job

STDOUT, STDERR = 1, 2

# No pipe holds more. What comes after that was written by a background child, and is no part of the call.
_MAX_LEFT_IN_PIPE = 1 << 20

Output = Callable[[int, bytes], object]


class Streams:
    def __init__(
        self, argv: Sequence[str], env: Mapping[bytes, bytes], terminal: tuple[int, int] | None = None
    ) -> None:
        """`terminal` is a master and its slave, which then take the place of the pipes."""
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
            if terminal:
                master, slave = _own(ours, terminal[0]), _own(theirs, terminal[1])
                self.stdin, self.lanes, fds = _own(ours, os.dup(master)), {master: STDOUT}, [slave] * 3
            else:
                (stdin, self.stdin), (out, stdout), (err, stderr) = (
                    _pipe(theirs, ours),
                    _pipe(ours, theirs),
                    _pipe(ours, theirs),
                )
                self.lanes, fds = {out: STDOUT, err: STDERR}, [stdin, stdout, stderr]
            for fd in (self.stdin, *self.lanes):
                os.set_blocking(fd, False)
            self.job = Job(argv, env, fds, terminal=bool(terminal))
            ours.pop_all()

    def relay(self, call: Call, output: Output, feed: bool) -> Exit:
        """Returns when the job has ended. The job gets the call's input if `feed` is set, and otherwise none."""
        try:
            self._start_input(call, feed)
            call.on_cancel(self.job.terminate)
            self._relay_until(self.job.fileno(), output)
        except BaseException:
            self.job.terminate()
            raise
        finally:
            ending = self.job.wait()
        for fd, lane in self.lanes.items():
            for data in _read_what_is_left(fd):
                output(lane, data)
        return ending

    def close(self) -> None:
        """For when the job has ended. It waits for the children that it left, whose output goes nowhere."""
        if self.job.left_children:
            self._relay_until(self.job.fileno(), lambda _lane, _data: None)
        for fd in self.lanes:
            os.close(fd)
        self.job.release()

    def _start_input(self, call: Call, feed: bool) -> None:
        with contextlib.ExitStack() as stdin:
            _own(stdin, self.stdin)
            if feed:
                threading.Thread(target=self._feed, args=(call,), daemon=True).start()
                stdin.pop_all()

    def _feed(self, call: Call) -> None:
        writable = select.poll()
        writable.register(self.stdin, select.POLLOUT)
        try:
            while data := memoryview(call.read()):
                while data and not call.finished:
                    try:
                        data = data[os.write(self.stdin, data) :]
                    except BlockingIOError:
                        writable.poll(1000)
        except Cancelled:
            call.wait_until_finished()  # so that the job does not take input that was cut short for the whole
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):  # a job need not read its input
                raise
        finally:
            os.close(self.stdin)

    def _relay_until(self, ended: int, output: Output) -> None:
        events = select.poll()
        for fd in (*self.lanes, ended):
            events.register(fd, select.POLLIN)
        while True:
            for fd, _ in events.poll():
                if fd == ended:
                    return
                if data := _read(fd):
                    output(self.lanes[fd], data)
                elif data is not None:
                    events.unregister(fd)


def _read(fd: int) -> bytes | None:
    """Returns None if there is nothing yet, and no bytes at the end."""
    try:
        return os.read(fd, CHUNK)
    except BlockingIOError:
        return None
    except OSError as error:
        if error.errno == errno.EIO:  # how a terminal says that its other end has closed
            return b""
        raise


def _read_what_is_left(fd: int) -> list[bytes]:
    pieces: list[bytes] = []
    while sum(map(len, pieces)) < _MAX_LEFT_IN_PIPE and (data := _read(fd)):
        pieces.append(data)
    return pieces


def _own(owner: contextlib.ExitStack, fd: int) -> int:
    owner.callback(os.close, fd)
    return fd


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    read_end, write_end = os.pipe()
    return _own(reader, read_end), _own(writer, write_end)
