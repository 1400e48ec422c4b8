"""Turns what a program hands over into JSON that the Host reads without loss."""

from __future__ import annotations

import json
import re
from typing import Any

_MAX_EXACT_INTEGER = 2**53
_LONG_NUMBER = re.compile(r"\d{16}")


class NotJson(TypeError):
    pass


def _unwrap(value: Any) -> object:
    if type(value).__module__ == "numpy" and type(plain := value.tolist()) is not type(value):
        return plain
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


def _check_integer(digits: str) -> None:
    if len(digits) > 17 or abs(int(digits)) > _MAX_EXACT_INTEGER:
        raise ValueError("an integer beyond 2**53 would lose digits, so pass it as a string")


_encoder = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_unwrap)


def encode(value: object) -> str:
    try:
        text = _encoder.encode(value)
        if _LONG_NUMBER.search(text):
            json.loads(text, parse_int=_check_integer)
    except (TypeError, ValueError, RecursionError) as error:
        raise NotJson(str(error)) from None
    return text
