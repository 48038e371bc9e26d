"""Rules compiled once, and evaluated for one input at a time.

Evaluating a whole batch in one call would need `with input as`, on which regopy 1.5 aborts the process.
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

_STACK_BYTES = 512 * 2**20  # Only the part of the stack that is used takes memory.
_ERROR_OFFSET = re.compile(r"\(error \d+:.*?\|(\d+)\|")
_MESSAGE = re.compile(r"\(errormsg \d+:(.*)\)")
_RULE_START = re.compile(r"^\w|\Z", re.MULTILINE)


class Rules:
    """The compiled Rego rules of one folder."""

    def __init__(self, folder: Path) -> None:
        modules = read_modules(folder)
        packages = {module.package for module in modules}
        self.schemas = sorted(name.removeprefix(SCHEMA) for name in packages if name.startswith(SCHEMA))
        self.digest = digest([module.text for module in modules[1:]])  # The first is stand_ins.rego.
        self._entry_points = [_entry_point(name) for name in (None, *self.schemas)]
        refuse_with(modules)
        self._interpreter, self._bundle = self._build(modules)
        if not self._bundle.ok():
            raise self._locate_build_error(modules)
        check_names(modules, self._interpreter.is_builtin)
        if EVENT not in packages or not self.schemas:
            raise RuleError(f"{folder} needs a `package event` and at least one `package schema.NAME`")

    def evaluate(self, schema: str | None, value: object) -> list[Any]:
        """Returns the members of `data.schema.NAME.log`, or of `data.event.src` if `schema` is None."""
        exact_floats = _check_input(value)
        decode = msgspec.json.Decoder(float_hook=lambda text: exact_floats.get(text) or float(text)).decode
        self._interpreter.set_input_term(msgspec.json.encode(value).decode())
        try:
            query = self._interpreter.query_bundle_entrypoint
            output = _large_stack_thread().submit(query, self._bundle, _entry_point(schema)).result()
        except json.JSONDecodeError as error:  # regopy writes its errors into the middle of its JSON.
            raise BadRecord(f"the rule failed ({_first_message(error.doc)})") from None
        if not output.ok():
            causes = "a built-in function refused a value, or two definitions disagree"
            raise BadRecord(f"the rule failed ({causes})")
        members = [] if (text := str(output)) == "undefined" else decode(text)["expressions"][0]
        if isinstance(members, list):
            return members
        # A set in Rego v0 syntax comes as an object, with each member's JSON as a key.
        if isinstance(members, dict) and all(key[:1] == "{" and members[key] is True for key in members):
            return list(map(decode, members))
        raise BadRecord("the rule is not a set of objects; write `log contains d if { ... }`")

    def _build(self, modules: Sequence[Module]) -> tuple[Any, Any]:
        regopy = _import_regopy()
        interpreter = regopy.Interpreter()
        interpreter.strict_built_in_errors = True  # Otherwise a bad value would silently give no rows.
        interpreter.log_level = regopy.LogLevel.NONE
        for module in modules:
            try:
                interpreter.add_module(module.path.name, module.text)
            except regopy.RegoError as error:
                place = _ERROR_OFFSET.search(str(error))
                at = len(module.text.encode()[: int(place[1])].decode(errors="ignore")) if place else 0
                raise module.error(at, _first_message(str(error))) from None
        return interpreter, interpreter.build(None, self._entry_points)

    def _locate_build_error(self, modules: Sequence[Module]) -> RuleError:
        """regopy does not say where a build fails, so the rules are added one by one until it does."""
        for count, module in enumerate(modules):
            starts = [found.start() for found in _RULE_START.finditer(module.code)]
            for start, end in pairwise(starts):
                if not self._build([*modules[:count], Module(module.path, module.text[:end])])[1].ok():
                    return module.error(start, "this rule does not compile, or conflicts with an earlier one")
        return modules[-1].error(0, "the rules do not compile")


@cache
def _large_stack_thread() -> ThreadPoolExecutor:
    """Returns the thread that runs rules. A regex can use kilobytes of stack per character of its input."""
    usual = threading.stack_size(_STACK_BYTES)  # A stack overflow would end the process.
    (pool := ThreadPoolExecutor(1)).submit(int).result()  # A first task makes the pool start its thread now.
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


def _check_input(value: object) -> dict[str, float]:
    """Refuses an input beyond the limits. Returns its floats, keyed by how the engine will print them.

    The engine prints 16 digits and a float can need 17, so the caller uses this to restore exact values.
    """
    floats: dict[str, float] = {}
    level, values = [value], 0
    for _ in range(MAX_DEPTH + 1):
        below: list[object] = []
        for each in level:
            if isinstance(each, float):
                spelling = f"{each:.16g}"  # If two floats print alike, neither can be restored.
                floats[spelling] = each if floats.get(spelling, each) == each else float(spelling)
            elif isinstance(each, dict | list):
                if len(each) > MAX_ITEMS or (values := values + len(each)) > MAX_VALUES:
                    limits = f"{MAX_VALUES:,} values, and {MAX_ITEMS:,} in one list or object"
                    raise BadRecord(f"rules take up to {limits}")
                below += each.values() if isinstance(each, dict) else each
        if not (level := below):
            return floats
    raise BadRecord(f"rules take records nested up to {MAX_DEPTH} deep")
