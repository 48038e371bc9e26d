"""Reading a rules folder, and finding the mistakes that regopy would report only at run time, or never."""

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
# A name used as a value, whole or indexed. If the name appears nowhere else, nothing can have bound it.
_READ = re.compile(r"(?:\w[ \t]*:=|:)[ \t]*([A-Za-z_]\w*)[ \t]*(?=[.\[,;}]|$)", re.MULTILINE)
_ALWAYS_BOUND = {"input", "data", "true", "false", "null", "_"}
_NOT_FUNCTIONS = {"data", "if", "not", "in", "contains", "else", "set", "print"}
_SWARM_SPELLINGS = {"starts_with": "startswith", "ends_with": "endswith"}  # As swarm's description has them.
_STAND_INS = Path(__file__).with_name("stand_ins.rego")


class RuleError(SluiceError):
    """The rules cannot be loaded or compiled."""


@dataclass(frozen=True)
class Module:
    """One .rego file."""

    path: Path
    text: str

    @cached_property
    def code(self) -> str:
        """The text with strings and comments replaced by spaces, so that offsets stay the same."""
        return _NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), self.text)

    @property
    def package(self) -> str:
        found = re.search(r"\bpackage\s+([\w.]+)", self.code)
        return found[1] if found else ""

    def error(self, at: int, problem: str) -> RuleError:
        return RuleError(f"{self.path}, line {self.text.count(chr(10), 0, at) + 1}: {problem}")


def rule_files(folder: Path) -> list[Path]:
    """Lists the .rego files, except OPA's tests: regopy cannot compile their `with input as`."""
    files = sorted(path for path in folder.rglob("*.rego") if not path.name.endswith("_test.rego"))
    if not files:
        raise RuleError(f"there is no .rego file in {folder}")
    return files


def read_modules(folder: Path) -> list[Module]:
    paths = rule_files(folder)
    modules = [Module(path, path.read_text(encoding="utf-8-sig", errors="replace")) for path in paths]
    defined, stand_ins = _defined(modules), Module(_STAND_INS, _STAND_INS.read_text())
    return [stand_ins, *(_rewrite_calls(module, defined, _defined([stand_ins])) for module in modules)]


def check_names(modules: Sequence[Module], is_builtin: Callable[[str], bool]) -> None:
    defined = _defined(modules) | _NOT_FUNCTIONS
    mentions = Counter(name for module in modules for name in _NAME.findall(module.code))
    for module in modules:
        for call in _CALL.finditer(module.code):
            if call[1].partition(".")[0] not in defined and not is_builtin(call[1]):
                raise module.error(call.start(), f"there is no function {call[1]}")
        for read in _READ.finditer(module.code):
            name = read[1]
            if mentions[name] == 1 and name not in _ALWAYS_BOUND and not is_builtin(_call_at(module, read)):
                raise module.error(read.start(1), f"{name} is never given a value")


def refuse_with(modules: Sequence[Module]) -> None:
    """Refuses rules that use `with input` or `with data`. On most such rules, regopy aborts the process."""
    for module in modules:
        if found := re.search(r"\bwith\s+(?:input|data)\b", module.code):
            problem = "regopy cannot run `with`; pass the value to a function instead"
            raise module.error(found.start(), problem)


def _call_at(module: Module, read: re.Match[str]) -> str:
    call = _CALL.match(module.code, read.start(1))
    return call[1] if call else ""


def _defined(modules: Sequence[Module]) -> set[str]:
    names = {found[1] or found[2] for module in modules for found in _DEFINITION.finditer(module.code)}
    return names | {name for module in modules for name in _IMPORT.findall(module.code)}


def _rewrite_calls(module: Module, defined: set[str], stand_ins: set[str]) -> Module:
    """Corrects swarm's spellings of built-ins, and redirects those that regopy gets wrong to stand-ins."""
    text = module.text
    for call in reversed(list(_CALL.finditer(module.code))):
        if call[1] not in defined:
            name = _SWARM_SPELLINGS.get(call[1], call[1])
            fixed = f"fixed_{name.replace('.', '_')}"
            replacement = f"data.sluice.{fixed}" if fixed in stand_ins else name
            text = text[: call.start()] + replacement + text[call.end(1) :]
    return Module(module.path, text)
