"""Runs a program as if the kernel had no Landlock: its first system call fails with ENOSYS, as under gVisor."""

import ctypes
import errno
import os
import struct
import sys

LOAD_NUMBER, IF_EQUAL, RETURN = 0x20, 0x15, 0x06
STEPS = [
    (LOAD_NUMBER, 0, 0, 0),
    (IF_EQUAL, 0, 1, 444),
    (RETURN, 0, 0, 0x50000 | errno.ENOSYS),
    (RETURN, 0, 0, 0x7FFF0000),
]

libc = ctypes.CDLL(None)
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in STEPS))
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", len(STEPS), ctypes.addressof(program)), 0, 0) == 0
os.execvp(sys.argv[1], sys.argv[1:])
