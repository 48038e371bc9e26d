"""An import hook that serves each old name in moved.toml from its new place, with a warning."""

import inspect
import sys
import tomllib
import warnings
from collections.abc import Callable, Sequence
from functools import partial, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

_TABLE = tomllib.loads(Path(__file__).with_name("moved.toml").read_text(encoding="utf-8"))
_NAMES: dict[str, str] = _TABLE["names"]
_MEMBERS: dict[str, str] = _TABLE["members"]
_KEYWORDS: dict[str, str] = _TABLE["keywords"]
_MODULES = {path.partition(":")[0] for path in (*_NAMES, *_MEMBERS)}


class OldPathFinder:
    """Finds the modules that are gone, and adds old names to the modules that remain."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in _MODULES:
            return None
        if name in _NAMES:
            return ModuleSpec(name, _GoneLoader(name, ""), is_package=True)
        if (spec := PathFinder.find_spec(name, path)) and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _RemainingLoader(name, spec.loader.path)
        return spec


class _GoneLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        _warn(module.__name__, _NAMES[module.__name__], stacklevel=3)
        module.__class__ = _GoneModule


class _GoneModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name == "__all__":  # For `import *`.
            renamed = [path.partition(":")[2] for path in _NAMES if path.startswith(f"{self.__name__}:")]
            return [*renamed, *(each for each in dir(import_module(_NAMES[self.__name__])) if each[0] != "_")]
        return _old_name(self.__name__, name)

    def __setattr__(self, name: str, value: object) -> None:
        """A constant that a program changes must change where today's code reads it."""
        if isinstance(value, ModuleType) or name.startswith("__"):
            return super().__setattr__(name, value)
        module, _, new_name = _new_path(self.__name__, name).partition(":")
        return setattr(import_module(module), new_name, value)


class _RemainingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["__getattr__"] = partial(_old_name, module.__name__)
        for path, new in _MEMBERS.items():
            if path.startswith(f"{module.__name__}:"):
                class_name, _, name = path.partition(":")[2].rpartition(".")
                owner = getattr(module, class_name) if class_name else module
                is_renamed = name != new
                setattr(
                    owner,
                    name,
                    _OldMember(path, new) if is_renamed else _with_old_keywords(getattr(owner, name)),
                )


class _OldMember:
    """A method or attribute that was renamed, or that became a function which takes the object first."""

    def __init__(self, path: str, new: str) -> None:
        self._path, self._new = path, new

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is not None:
            _warn(self._path, self._new, stacklevel=3)
        if ":" in self._new:
            found = resolve_name(self._new)
            if isinstance(found, property):
                return found.__get__(instance, owner)
            return _with_old_keywords(found if instance is None else partial(found, instance))
        found = getattr(owner, self._new, self) if instance is None else getattr(instance, self._new)
        return _with_old_keywords(found) if inspect.isfunction(found) or inspect.ismethod(found) else found


def _new_path(module: str, name: str) -> str:
    new = _NAMES.get(f"{module}:{name}", name)
    return new if ":" in new else f"{_NAMES.get(module, module)}:{new}"


def _old_name(module: str, name: str) -> Any:
    path, new_path = f"{module}:{name}", _new_path(module, name)
    if name.startswith("__") or new_path == path or f"{module}.{name}" in _MODULES:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    found = resolve_name(new_path)
    _warn(path, new_path, stacklevel=4 if module in _NAMES else 3)
    if inspect.isclass(found):
        for member, value in list(vars(found).items()):
            function = value.__func__ if isinstance(value, classmethod) else value
            if inspect.isfunction(function) and (adapted := _with_old_keywords(function)) is not function:
                setattr(found, member, adapted if function is value else classmethod(adapted))
    return _with_old_keywords(found) if inspect.isfunction(found) else found


def _with_old_keywords(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function itself, or a wrapper that also takes its parameters by their old names."""
    parameters = inspect.signature(function).parameters
    renamed = {old: new for old, new in _KEYWORDS.items() if new in parameters and old not in parameters}
    if not renamed or hasattr(function, "old_keywords"):
        return function

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **{renamed.get(name, name): value for name, value in keywords.items()})

    vars(call)["old_keywords"] = renamed
    return call


def _warn(old: str, new: str, stacklevel: int) -> None:
    way_out = "see docs/compatibility.md" if new.startswith("sluice.compat") else f"use {new}"
    warnings.warn(f"{old} is deprecated; {way_out}".replace(":", "."), DeprecationWarning, stacklevel)


def _old_submodule(name: str) -> ModuleType:
    """Importing one module used to make others attributes of the package, such as `sluice.errors`."""
    if f"sluice.{name}" not in _NAMES:
        raise AttributeError(f"module 'sluice' has no attribute {name!r}")
    return import_module(f"sluice.{name}")


def install() -> None:
    vars(sys.modules["sluice"])["__getattr__"] = _old_submodule
    sys.meta_path.insert(0, OldPathFinder())
