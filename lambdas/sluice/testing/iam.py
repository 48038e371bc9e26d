"""A stand-in for IAM, which moto lacks. It knows the parts of the policy language that the stack uses."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

Statement = dict[str, Any]


def permits(
    statements: Iterable[Statement],
    action: str,
    resource: str,
    context: Mapping[str, str | None],
    principal: str | None = None,
) -> bool:
    """IAM's rule: some statement allows the request, and none denies it. A * matches a slash too."""
    account = principal and principal.split(":")[4]
    context = {"aws:SecureTransport": "true", "aws:PrincipalArn": principal, **context}

    def matches(value: str | None, patterns: str | list[str]) -> bool:
        filled = (pattern.replace("${aws:PrincipalAccount}", str(account)) for pattern in listed(patterns))
        return value is not None and any(fnmatchcase(value, pattern) for pattern in filled)

    effects = {
        statement["Effect"]
        for statement in statements
        if matches(action, statement["Action"])
        and matches(resource, statement["Resource"])
        and ("Principal" not in statement or matches(principal, statement["Principal"]["AWS"]))
        and all(
            matches(context.get(key), patterns) != ("Not" in operator)
            for operator, tests in statement.get("Condition", {}).items()
            for key, patterns in tests.items()
        )
    }
    return effects == {"Allow"}


def listed(value: str | list[str]) -> list[str]:
    return value if isinstance(value, list) else [value]
