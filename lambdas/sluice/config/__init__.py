"""An environment's settings."""

from sluice.config.files import load_settings, whitelist_file
from sluice.config.sections import (
    Framing,
    Parser,
    Raw,
    RetentionSettings,
    RouteSettings,
    SchemaSettings,
    SettingsError,
    TimeUnit,
)
from sluice.config.settings import Role, Settings

__all__ = [
    "Framing",
    "Parser",
    "Raw",
    "RetentionSettings",
    "Role",
    "RouteSettings",
    "SchemaSettings",
    "Settings",
    "SettingsError",
    "TimeUnit",
    "load_settings",
    "whitelist_file",
]

# How the stack passes settings to a function: in variables, or in files if they might exceed Lambda's 4 KB.
SETTINGS_VARIABLE = "SLUICE_SETTINGS"
ROLE_VARIABLE = "SLUICE_ROLE"
DESCRIPTORS_FILE = "schema.binpb"
PRODUCERS_FILE = "speakers.json"
RULES_FOLDER = "rules"
