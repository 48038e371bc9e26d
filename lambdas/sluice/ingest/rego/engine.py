"""Rules compiled once, and evaluated for one input at a time.

A batch for each call would need `with input as`, on which regopy 1.5 aborts the process.
"""

import ctypes
import json
import re
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from sluice.core.fingerprint import digest
from sluice.core.records import BadRecord
from sluice.ingest.rego.modules import Module, RuleError, check_names, read_modules, refuse_with

# The engine takes about 1.4 kB for each value, and time that grows with the square of a list's length.
MAX_VALUES = 200_000
MAX_ITEMS = 20_000
MAX_DEPTH = 64

EVENT = "event"
SCHEMA = "schema."

_STACK_BYTES = 512 * 2**20  # Only what is used of it takes memory.
_PLACE = re.compile(r"\(error \d+:.*?\|(\d+)\|")
_MESSAGE = re.compile(r"\(errormsg \d+:(.*)\)")
_RULE_START = re.compile(r"^\w|\Z", re.MULTILINE)


class Rules:
    def __init__(self, folder: Path) -> None:
        modules = read_modules(folder)
        packages = {module.package for module in modules}
        self.schemas = sorted(
            package.removeprefix(SCHEMA) for package in packages if package.startswith(SCHEMA)
        )
        self.digest = digest([module.text for module in modules[1:]])  # The first is our own.
        self._entry_points = [_entry_point(name) for name in (None, *self.schemas)]
        refuse_with(modules)
        self._interpreter, self._bundle = self._build(modules)
        if not self._bundle.ok():
            raise self._conflict(modules)
        check_names(modules, self._interpreter.is_builtin)
        if EVENT not in packages or not self.schemas:
            raise RuleError(f"{folder} needs a `package event` and at least one `package schema.NAME`")

    def evaluate(self, schema: str | None, value: object) -> list[Any]:
        """The members of `data.schema.NAME.log`, or with no schema of `data.event.src`."""
        exact_floats = _measure(value)
        decode = msgspec.json.Decoder(float_hook=lambda text: exact_floats.get(text) or float(text)).decode
        self._interpreter.set_input_term(msgspec.json.encode(value).decode())
        try:
            query = self._interpreter.query_bundle_entrypoint
            output = _deep_thread().submit(query, self._bundle, _entry_point(schema)).result()
        except json.JSONDecodeError as error:  # regopy writes its errors into the middle of its JSON.
            raise BadRecord(f"the rule failed ({_first_message(error.doc)})") from None
        if not output.ok():
            raise BadRecord(
                "the rule failed (a built-in function refused a value, or two definitions disagree)"
            )
        members = [] if (text := str(output)) == "undefined" else decode(text)["expressions"][0]
        if isinstance(members, list):
            return members
        # A v0 set comes as an object, with each member's JSON as a key.
        if isinstance(members, dict) and all(
            key[:1] == "{" and held is True for key, held in members.items()
        ):
            return list(map(decode, members))
        raise BadRecord("the rule is not a set of objects; write `log contains d if { ... }`")

    def _build(self, modules: Sequence[Module]) -> tuple[Any, Any]:
        regopy = _import_regopy()
        interpreter = regopy.Interpreter()
        interpreter.strict_built_in_errors = True  # Or a bad value would pass for a record with no rows.
        interpreter.log_level = regopy.LogLevel.NONE
        for module in modules:
            try:
                interpreter.add_module(module.path.name, module.text)
            except regopy.RegoError as error:
                place = _PLACE.search(str(error))
                at = len(module.text.encode()[: int(place[1])].decode(errors="ignore")) if place else 0
                raise module.error(at, _first_message(str(error))) from None
        return interpreter, interpreter.build(None, self._entry_points)

    def _conflict(self, modules: Sequence[Module]) -> RuleError:
        """regopy does not say where a build fails, so the rules are added one by one until it does."""
        for count, module in enumerate(modules):
            starts = [found.start() for found in _RULE_START.finditer(module.code)]
            for start, end in pairwise(starts):
                if not self._build([*modules[:count], Module(module.path, module.text[:end])])[1].ok():
                    return module.error(start, "this rule does not compile, or conflicts with an earlier one")
        return modules[-1].error(0, "the rules do not compile")


@cache
def _deep_thread() -> ThreadPoolExecutor:
    """A regular expression can take kilobytes of stack for each character. An overflow is fatal."""
    usual = threading.stack_size(_STACK_BYTES)
    (pool := ThreadPoolExecutor(1)).submit(int).result()  # Its thread starts with its first task.
    threading.stack_size(usual)
    return pool


def _import_regopy() -> Any:
    if sys.platform == "linux":
        # regopy brings its own C++ allocator. If libstdc++ was loaded first, as by protobuf or by Lambda's
        # runtime, what one allocates the other cannot free: 10 kB a record. This makes both use libstdc++'s.
        ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)
    try:
        import regopy
    except ImportError:
        raise RuleError("rules need regopy: pip install 'tenant-sluice[rego]'") from None
    return regopy


def _entry_point(schema: str | None) -> str:
    return f"{SCHEMA}{schema}.log".replace(".", "/") if schema else f"{EVENT}/src"


def _first_message(report: str) -> str:
    found = _MESSAGE.search(report)
    message = found[1] if found else "regopy gives no reason"
    return "a function in it gave no value" if message == "Not a term" else message


def _measure(value: object) -> dict[str, float]:
    """Refuses an input beyond the limits. Gives its floats by their spelling in the engine's output.

    That has 16 digits, and a float can need 17.
    """
    floats: dict[str, float] = {}
    level, values = [value], 0
    for _ in range(MAX_DEPTH + 1):
        below: list[object] = []
        for each in level:
            if isinstance(each, float):
                spelling = f"{each:.16g}"  # If two share it, neither can be told from the other.
                floats[spelling] = each if floats.get(spelling, each) == each else float(spelling)
            elif isinstance(each, dict | list):
                if len(each) > MAX_ITEMS or (values := values + len(each)) > MAX_VALUES:
                    raise BadRecord(
                        f"rules take up to {MAX_VALUES:,} values, and {MAX_ITEMS:,} in one list or object"
                    )
                below += each.values() if isinstance(each, dict) else each
        if not (level := below):
            return floats
    raise BadRecord(f"rules take records nested up to {MAX_DEPTH} deep")
