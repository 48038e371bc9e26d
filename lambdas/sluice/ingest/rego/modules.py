"""The files of a rules folder, and the mistakes in them that regopy would find only on a record, or never."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sluice.core.errors import SluiceError

_NOT_CODE = re.compile(r'"(?:[^"\\\n]|\\.)*"|`[^`]*`|#.*')
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_CALL = re.compile(r"(?<![\w.])([A-Za-z_][\w.]*)\(")
_DEFINITION = re.compile(
    r"^[ \t]*(?:default\s+)?(\w+)[\w.]*\(.*\)\s*(?:if\b|:?=(?!=)|\{)|^(\w+)", re.MULTILINE
)
_IMPORT = re.compile(r"^[ \t]*import\s.*?(\w+)[ \t]*$", re.MULTILINE)
# A name that is read from, or that is a whole value. With no other mention, nothing can have bound it.
_READ = re.compile(r"(?:\w[ \t]*:=|:)[ \t]*([A-Za-z_]\w*)[ \t]*(?=[.\[,;}]|$)", re.MULTILINE)
_ALWAYS_BOUND = {"input", "data", "true", "false", "null", "_"}
_NOT_FUNCTIONS = {"data", "if", "not", "in", "contains", "else", "set", "print"}
_SWARM_SPELLINGS = {"starts_with": "startswith", "ends_with": "endswith"}  # In its description.
_STAND_INS = Path(__file__).with_name("stand_ins.rego")


class RuleError(SluiceError):
    pass


@dataclass(frozen=True)
class Module:
    path: Path
    text: str

    @cached_property
    def code(self) -> str:
        """The text with its strings and comments blanked, each character in its place."""
        return _NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), self.text)

    @property
    def package(self) -> str:
        found = re.search(r"\bpackage\s+([\w.]+)", self.code)
        return found[1] if found else ""

    def error(self, at: int, problem: str) -> RuleError:
        return RuleError(f"{self.path}, line {self.text.count(chr(10), 0, at) + 1}: {problem}")


def rule_files(folder: Path) -> list[Path]:
    """OPA's tests are left out: regopy cannot compile their `with input as`."""
    files = sorted(path for path in folder.rglob("*.rego") if not path.name.endswith("_test.rego"))
    if not files:
        raise RuleError(f"there is no .rego file in {folder}")
    return files


def read_modules(folder: Path) -> list[Module]:
    modules = [
        Module(path, path.read_text(encoding="utf-8-sig", errors="replace")) for path in rule_files(folder)
    ]
    defined, stand_ins = _defined(modules), Module(_STAND_INS, _STAND_INS.read_text())
    return [stand_ins, *(_respelled(module, defined, _defined([stand_ins])) for module in modules)]


def check_names(modules: Sequence[Module], is_builtin: Callable[[str], bool]) -> None:
    defined = _defined(modules) | _NOT_FUNCTIONS
    mentions = Counter(name for module in modules for name in _NAME.findall(module.code))
    for module in modules:
        for call in _CALL.finditer(module.code):
            if call[1].partition(".")[0] not in defined and not is_builtin(call[1]):
                raise module.error(call.start(), f"there is no function {call[1]}")
        for read in _READ.finditer(module.code):
            if (
                mentions[read[1]] == 1
                and read[1] not in _ALWAYS_BOUND
                and not is_builtin(_call_at(module, read))
            ):
                raise module.error(read.start(1), f"{read[1]} is never given a value")


def refuse_with(modules: Sequence[Module]) -> None:
    """regopy ends the whole process on most of these."""
    for module in modules:
        if found := re.search(r"\bwith\s+(?:input|data)\b", module.code):
            raise module.error(
                found.start(), "regopy cannot run `with`; pass the value to a function instead"
            )


def _call_at(module: Module, read: re.Match[str]) -> str:
    call = _CALL.match(module.code, read.start(1))
    return call[1] if call else ""


def _defined(modules: Sequence[Module]) -> set[str]:
    names = {found[1] or found[2] for module in modules for found in _DEFINITION.finditer(module.code)}
    return names | {name for module in modules for name in _IMPORT.findall(module.code)}


def _respelled(module: Module, defined: set[str], stand_ins: set[str]) -> Module:
    text = module.text
    for call in reversed(list(_CALL.finditer(module.code))):
        if call[1] not in defined:
            name = _SWARM_SPELLINGS.get(call[1], call[1])
            fixed = f"fixed_{name.replace('.', '_')}"
            text = (
                text[: call.start()]
                + (f"data.sluice.{fixed}" if fixed in stand_ins else name)
                + text[call.end(1) :]
            )
    return Module(module.path, text)
