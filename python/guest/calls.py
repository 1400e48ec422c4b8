"""The program's side of capabilities. It decides nothing: every call goes to the Broker."""

from __future__ import annotations

import errno
import itertools
import json
from _thread import LockType, allocate_lock
from typing import Any, Protocol

from guest import values


class Link(Protocol):
    """Lines of JSON to and from the Host. src/host/messages.ts is the other half."""

    def send(self, line: str) -> None: ...

    def receive(self) -> bytes | str: ...


class CapabilityError(Exception):
    """A call failed. `code` says why."""

    code = ""
    call = 0


class CapabilityDenied(CapabilityError, PermissionError):
    """The Broker refused a call, so its handler did not run."""


class CapabilityTimeout(CapabilityError, TimeoutError):
    """A handler did not answer in time."""


CapabilityError.__module__ = CapabilityDenied.__module__ = CapabilityTimeout.__module__ = "builtins"


def _to_exception(reply: dict[str, Any]) -> CapabilityError:
    kind = {"denied": CapabilityDenied, "timeout": CapabilityTimeout}.get(reply["outcome"], CapabilityError)
    if kind is CapabilityError and reply["code"] in errno.errorcode.values():
        # So that `except FileNotFoundError` works around workspace.read_text, as it does around open.
        base = type(OSError(getattr(errno, reply["code"]), ""))
        kind = type(base.__name__, (CapabilityError, base), {"__module__": "builtins"})
    error = kind(reply["message"])
    error.code, error.call = reply["code"], reply["id"]
    return error


class Caller:
    """Any number of threads may call at once. One of them at a time reads replies for all.

    It uses bare locks, since merely importing `threading` makes every fork slower.
    """

    def __init__(self, link: Link, max_bytes: int) -> None:
        self._link = link
        self._max_bytes = max_bytes
        self._ids = itertools.count(1)
        self._lock = allocate_lock()
        self._sleepers: list[LockType] = []
        self._replies: dict[int, dict[str, Any]] = {}
        self._reading = False

    def call(self, name: str, arguments: dict[str, object]) -> object:
        try:
            text = values.encode(arguments)
        except values.NotJson as error:
            raise TypeError(f"The arguments of {name} are not JSON: {error}") from None
        # Arguments that the Broker would refuse for their size stay here, and it is told only that size.
        payload = f'"arguments":{text}' if len(text) <= self._max_bytes else f'"unsentBytes":{len(text)}'
        number = next(self._ids)
        self._link.send(f'{{"type":"call","id":{number},"name":{json.dumps(name)},{payload}}}')
        reply = self._await(number)
        if reply["outcome"] != "ok":
            raise _to_exception(reply)
        return reply["value"]

    def _await(self, number: int) -> dict[str, Any]:
        alarm = allocate_lock()
        alarm.acquire()
        while True:
            with self._lock:
                if number in self._replies:
                    return self._replies.pop(number)
                is_reader, self._reading = not self._reading, True
                if not is_reader:
                    self._sleepers.append(alarm)
            if is_reader:
                self._read_one()
            else:
                alarm.acquire()

    def _read_one(self) -> None:
        try:
            reply = json.loads(self._link.receive())
            self._replies[reply["id"]] = reply
        finally:
            with self._lock:
                self._reading = False
                while self._sleepers:
                    self._sleepers.pop().release()


class Capability:
    """A dotted name, such as `shop` or `shop.price`. `parameters` has each capability's argument names in order."""

    def __init__(self, name: str, caller: Caller, parameters: dict[str, list[str]]) -> None:
        self.__name__ = name
        self.__caller = caller
        self.__parameters = parameters

    def __getattr__(self, name: str) -> Capability:
        if name.startswith("_"):
            raise AttributeError(name)
        return Capability(f"{self.__name__}.{name}", self.__caller, self.__parameters)

    def __call__(self, /, *positional: object, **named: object) -> object:
        names = self.__parameters.get(self.__name__)
        if names is not None and len(positional) > len(names):
            raise TypeError(f"{self.__name__}() takes at most {len(names)} positional arguments")
        for name, value in zip(names or (), positional):
            if name in named:
                raise TypeError(f"{self.__name__}() got multiple values for argument {name!r}")
            named[name] = value
        return self.__caller.call(self.__name__, named)

    def __repr__(self) -> str:
        return f"<capability {self.__name__}>"
