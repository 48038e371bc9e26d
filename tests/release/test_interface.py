"""A program or a script that was written against release 0.1.0 still finds what it used."""

import importlib
import inspect
from itertools import groupby

import pytest

from sluice.cli.main import main
from sluice.config import load_settings
from tests.support.release import RELEASE, recorded

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

NAMES = {
    module: {name.partition(":")[2]: parameters for name, parameters in names}
    for module, names in groupby(recorded("names").items(), lambda item: item[0].partition(":")[0])
}


def takes(function, parameters, is_member):
    """Whether the fullest and the barest released calls, by position and by keyword, still fit."""
    signature = inspect.signature(function)
    if is_member and inspect.isfunction(function):
        signature = signature.replace(parameters=[*signature.parameters.values()][1:])  # The object itself.
    renamed = getattr(function.__init__ if inspect.isclass(function) else function, "old_keywords", {})

    def keywords(names):
        return {renamed.get(name, name): None for name in (each.strip("*=") for each in names)}

    try:
        for given in (parameters, [name for name in parameters if not name.endswith("=")]):
            by_position = [name for name in given if not name.startswith("*")]
            signature.bind(*by_position, **keywords(given[len(by_position) :]))
            signature.bind(**keywords(given))
    except TypeError:
        return False
    return True


def broken_names(module, names):
    for name, parameters in names.items():
        owner, _, member = name.rpartition(".")
        holder = getattr(module, owner, None) if owner else module
        if not hasattr(holder, member):
            if not any(member in inspect.get_annotations(base) for base in getattr(holder, "__mro__", ())):
                yield f"{name} is gone"
        elif parameters is not None and not takes(getattr(holder, member), parameters, bool(owner)):
            yield f"{name} no longer takes {parameters}"


@pytest.mark.parametrize("path", [path for path in NAMES if path.startswith("sluice")])
def test_every_name_imports_from_its_path_and_takes_its_arguments(path):
    names = {name: parameters for name, parameters in NAMES[path].items() if name}
    assert list(broken_names(importlib.import_module(path), names)) == []


@pytest.mark.parametrize(("words", "flags"), recorded("flags").items(), ids=lambda each: str(each)[:15])
def test_every_command_has_its_flags(words, flags):
    command = main
    for word in words.split():
        command = command.commands[word]
    assert set(flags) <= {flag for parameter in command.params for flag in parameter.opts}


@pytest.mark.parametrize("name", ["dev", "prod", "everything", "existing"])
def test_the_settings_files_load_and_name_the_same_resources(name):
    settings = load_settings(RELEASE / f"conf/{name}.toml", "dev")
    assert settings.function_name("filter") == "wap-audit-lambda-tenant-filter-dev"
    assert settings.central_bucket == ("old-central" if name == "existing" else "wap-audit-central-dev")
