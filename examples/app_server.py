"""Drives `guesthouse serve` over stdio, with the standard library alone.

Usage: python3 app_server.py [SERVER COMMAND...]
"""

from __future__ import annotations

import json
import subprocess
import sys
from typing import Any

command = sys.argv[1:] or ["npx", "guesthouse", "serve", "--env", "local"]

with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as server:

    def send(method: str, **params: object) -> None:
        request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        print(json.dumps(request), file=server.stdin, flush=True)

    send("initialize", protocolVersion=1)
    send("session.start", label="example")

    for line in server.stdout or []:
        message: dict[str, Any] = json.loads(line)
        if "error" in message:
            sys.exit(message["error"]["message"])
        # An event that is not named here is ignored, so a newer server does no harm.
        kind, event = message.get("method"), message.get("params", {})
        session = {"sessionId": event.get("sessionId")}
        if kind == "session.ready":
            send("tool.call", **session, name="execute", arguments={"command": "echo hello from the sandbox"})
        elif kind == "approval.ask":
            # A real client shows event["text"] to its user, and sends their answer.
            print("approving:", event["action"]["command"])
            send("approval.reply", **session, approvalId=event["approvalId"], decision="allow_once")
        elif kind == "tool.output":
            print(event["text"], end="")
        elif kind == "tool.result":
            print("returncode:", event["data"]["returncode"] if event["ok"] else event["error"]["message"])
            send("session.close", **session)
        elif message.get("id") == "session.close":
            break
    else:
        sys.exit("The server ended early.")
