"""Runs as `python -c`: reads the resident's modules from stdin, makes them importable, and starts it."""

from __future__ import annotations

import os
import signal
import sys

# Until the hello, no successor can find this process, so it ends by itself if the link has frozen.
signal.alarm(int(sys.argv.pop(2)))
os.write(1, f"\n{sys.argv[1]} python\n".encode())
try:
    import binascii
    import json
    import zlib
    from importlib.machinery import ModuleSpec
    from types import ModuleType
except ImportError:  # a trimmed installation, such as Debian's python3-minimal
    sys.stdin.buffer.readline()
    os.write(1, f"\n{sys.argv[1]} no-python\n".encode())
    raise


class Importer:
    """Imports modules from memory. Each is compiled only when it is first used."""

    def __init__(self) -> None:
        self.sources: dict[str, str] = {}

    def add(self, packed: bytes) -> None:
        self.sources.update(json.loads(zlib.decompress(packed)))

    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        if fullname not in self.sources:
            return None
        return ModuleSpec(fullname, self, is_package="." not in fullname)  # pyright: ignore[reportArgumentType]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources[module.__name__], f"<{module.__name__}>", "exec"), module.__dict__)


importer = Importer()
sys.meta_path.insert(0, importer)
form, encoded = sys.stdin.buffer.readline().split()
importer.add(binascii.a2b_base64(encoded))
__import__("resident.main").main.main(form == b"text", importer)
