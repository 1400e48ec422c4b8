"""Landlock: which files a Guest can open."""

from __future__ import annotations

import fcntl
import os
import site
import stat
import struct
import sys
from typing import Iterable

from guest import kernel

# The same on every architecture.
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
# The first versions that govern truncate() and signals.
TRUNCATE_VERSION, SCOPE_VERSION = 3, 6

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_SOCK, _MAKE_BLOCK, _TRUNCATE, _IOCTL_DEV = 1 << 6, 1 << 9, 1 << 11, 1 << 14, 1 << 15
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}
_SCOPE_SOCKETS_AND_SIGNALS = 3
_RULE_PATH_BENEATH = 1

READ = _EXECUTE | _READ_FILE | _READ_DIR
WRITE = ~(_MAKE_CHAR | _MAKE_SOCK | _MAKE_BLOCK | _IOCTL_DEV)

# What the standard library and compiled packages load while they run.
_SYSTEM_FILES = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache"),
    *("/usr/share/zoneinfo", "/etc/localtime", "/etc/mime.types", "/dev/urandom", "/dev/random", "/dev/zero"),
)
_PROGRAMS = ("/bin", "/usr/bin", "/usr/local/bin", "/usr/libexec")


def installation(with_programs: bool) -> list[str]:
    """Python's own folders. A project that is only linked in, by an editable install, is not among them."""
    prefixes = {sys.prefix, sys.base_prefix}
    own = [os.path.join(prefix, name) for prefix in prefixes for name in ("lib", "lib64", "share/zoneinfo")]
    packages = [os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages()]
    interpreter = [sys.executable, os.path.join(sys.prefix, "pyvenv.cfg")]
    return [*_SYSTEM_FILES, *own, *packages, *interpreter, *(_PROGRAMS if with_programs else ())]


class Landlock:
    """Made once, in the template. Raises OSError where the kernel has no Landlock."""

    def __init__(self, readable: Iterable[str]) -> None:
        self.version = kernel.call("syscall", CREATE_RULESET, None, 0, 1)
        self._handled = (1 << _RIGHTS_BY_VERSION.get(self.version, 16)) - 1
        self._standing = [self._open_rule(path, READ)[1] for path in _outermost(readable)]
        self._standing.append(self._open_rule(os.devnull, WRITE)[1])
        self._ruleset = -1

    def begin(self, lowest_fd: int = 0) -> None:
        """Starts a Guest's rules, on a descriptor that is not below `lowest_fd`."""
        scoped = _SCOPE_SOCKETS_AND_SIGNALS if self.version >= SCOPE_VERSION else 0
        attributes = struct.pack("QQQ", self._handled, 0, scoped)
        ruleset = kernel.call("syscall", CREATE_RULESET, attributes, len(attributes), 0)
        self._ruleset = fcntl.fcntl(ruleset, fcntl.F_DUPFD_CLOEXEC, lowest_fd)
        os.close(ruleset)
        for rule in self._standing:
            self._add(rule)

    def allow(self, path: str, rights: int) -> None:
        fd, rule = self._open_rule(path, rights)
        self._add(rule)
        os.close(fd)

    def enforce(self) -> None:
        kernel.call("syscall", RESTRICT_SELF, self._ruleset, 0)
        os.close(self._ruleset)

    def _open_rule(self, path: str, rights: int) -> tuple[int, bytes]:
        fd = os.open(path, os.O_PATH)
        rights &= self._handled if stat.S_ISDIR(os.fstat(fd).st_mode) else self._handled & _FOR_FILES
        return fd, struct.pack("=Qi", rights, fd)

    def _add(self, rule: bytes) -> None:
        kernel.call("syscall", ADD_RULE, self._ruleset, _RULE_PATH_BENEATH, rule, 0)


def _outermost(paths: Iterable[str]) -> list[str]:
    real = {os.path.realpath(path) for path in paths if os.path.exists(path)}
    return [path for path in real if not any(path.startswith(f"{other}/") for other in real)]
