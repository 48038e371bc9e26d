"""Telling users' functions apart. A name is not enough: every lambda is called <lambda>."""

import sys
from collections.abc import Sequence
from functools import partial
from operator import attrgetter, itemgetter, methodcaller
from types import CodeType, FunctionType, NoneType
from typing import Any

from sluice.core.fingerprint import digest

_MAX_DEPTH = 8  # A function's closure can hold the function itself.
_CONSTANTS = (str, bytes, int, float, NoneType, attrgetter, itemgetter, methodcaller)


def functions_digest(functions: Sequence[object]) -> str:
    """Empty if there is no function. It starts with Python's version, since bytecode differs by version."""
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"{version}:{digest([_described(each) for each in functions])}" if any(functions) else ""


def _described(value: Any, depth: int = 0) -> object:
    """A top-level function by its name, so that it can be edited. Any other by its code and constants."""
    match value:
        case partial():
            parts = [value.func, value.args, *sorted(value.keywords.items())]
        case FunctionType() if "<" in value.__qualname__:
            closure = (cell.cell_contents for cell in value.__closure__ or ())
            parts = [value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).values(), *closure]
        case CodeType():
            parts = [value.co_code, value.co_names, value.co_consts]
        case tuple() | frozenset():
            parts = list(value) if isinstance(value, tuple) else sorted(value, key=repr)
        case _ if isinstance(value, _CONSTANTS):
            return repr(value)
        case _:  # What a list or an object holds may change while it is used, so only its type counts.
            named = value if hasattr(value, "__qualname__") else type(value)
            parts = [getattr(named, "__module__", None), named.__qualname__]
    return [_described(part, depth + 1) for part in parts] if depth < _MAX_DEPTH else None
