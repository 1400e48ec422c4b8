"""`listen PORT` stays behind and accepts connections. `reach PORT ADDRESS` exits with 3 if it gets no connection."""

import os
import socket
import sys


def listen(port: int) -> None:
    both = socket.has_dualstack_ipv6()
    server = socket.create_server(("", port), family=socket.AF_INET6 if both else socket.AF_INET, dualstack_ipv6=both)
    if os.fork():
        return
    os.setsid()
    os.closerange(0, 3)
    while True:
        server.accept()[0].close()


def reach(port: int, address: str) -> None:
    # A single packet may be lost on an open network too.
    for _ in range(3):
        try:
            socket.create_connection((address, port), timeout=0.5).close()
            return
        except OSError:
            continue
    sys.exit(3)


if sys.argv[1] == "listen":
    listen(int(sys.argv[2]))
else:
    reach(int(sys.argv[2]), sys.argv[3])
