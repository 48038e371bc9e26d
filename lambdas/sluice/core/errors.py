"""The root of every failure that Sluice expects and can explain in a line."""

import json


class SluiceError(Exception):
    """Its message names the place, the cause and the way out, and holds no record's contents."""


def quoted(text: str, limit: int = 80) -> str:
    """Someone else's text, made short and safe to show in a terminal."""
    return json.dumps(text if len(text) <= limit else text[:limit] + "...")
