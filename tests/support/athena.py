"""Checks a JSON line against a table's column types, as Athena's JSON SerDe would read the line."""

import re

JSON_TYPES = {
    "boolean": bool,
    "int": int,
    "bigint": int,
    "double": int | float | str,
    "timestamp": str,
    "string": object,
}


def split_top(text):
    """Splits at the commas that are outside angle brackets."""
    parts, depth = [""], 0
    for char in text:
        depth += (char == "<") - (char == ">")
        parts[-1:] = [parts[-1], ""] if char == "," and not depth else [parts[-1] + char]
    return parts


def assert_fits(value, kind, serde):
    """Every key has a column, and every value has that column's type."""
    outer, _, inner = kind.removesuffix(">").partition("<")
    if outer == "struct":
        columns = dict(column.split(":", 1) for column in split_top(inner))
        assert all(re.fullmatch("[a-z_][a-z0-9_]*", name) for name in columns)
        by_key = {serde.get(f"mapping.{name}", name): kind for name, kind in columns.items()}
        for key, item in value.items():
            if not key.startswith("["):  # An extension.
                assert_fits(item, by_key[key], serde)
    elif outer in ("array", "map"):
        assert isinstance(value, list if outer == "array" else dict)
        for item in value if outer == "array" else value.values():
            assert_fits(item, split_top(inner)[-1], serde)
    else:
        assert isinstance(value, JSON_TYPES[outer])
        # One of Athena's two readers takes no more than three digits of a second.
        assert outer != "timestamp" or not re.search(r"\.\d{4}", value)
        assert outer != "int" or -(2**31) <= value < 2**31


def as_struct(columns):
    return f"struct<{','.join(f'{name}:{kind}' for name, kind in columns.items())}>"
