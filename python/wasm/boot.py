"""The first code that Pyodide runs: loads the runtime's modules from the link, and starts it."""

import json
import sys

with open("/dev/link", "rb") as link:
    setup = json.loads(link.readline())
for name, source in setup["modules"]:
    sys.modules[name] = type(sys)(name)
    exec(compile(source, f"<guest.{name}>", "exec"), vars(sys.modules[name]))
# Out of sight, so that a program can import a module of its own by one of these names.
loaded = {name: sys.modules.pop(name) for name, _ in setup["modules"]}
loaded["wasm.main"].main(setup["preload"], setup["folder"])
