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
    *,
    is_made_again: bool = False,
) -> bool:
    """IAM's rule: some statement allows the request, and none denies it. A * matches a slash too.

    A role that was deleted and made again since the policy was written is no longer the one that it names.
    """
    account = principal and principal.split(":")[4]
    context = {"aws:SecureTransport": "true", "aws:PrincipalArn": principal, **context}

    def matches(value: str | None, patterns: str | list[str]) -> bool:
        filled = (pattern.replace("${aws:PrincipalAccount}", str(account)) for pattern in listed(patterns))
        return value is not None and any(fnmatchcase(value, pattern) for pattern in filled)

    def names_the_caller(principals: dict[str, Any]) -> bool:
        names = [] if is_made_again else [principal]
        names += [":".join([*principal.split(":")[:5], "root"])] if principal else []
        return any(matches(name, principals["AWS"]) for name in names)

    effects = {
        statement["Effect"]
        for statement in statements
        if matches(action, statement["Action"])
        and matches(resource, statement["Resource"])
        and ("Principal" not in statement or names_the_caller(statement["Principal"]))
        and all(
            matches(context.get(key), patterns) != ("Not" in operator)
            for operator, tests in statement.get("Condition", {}).items()
            for key, patterns in tests.items()
        )
    }
    return effects == {"Allow"}


def listed(value: str | list[str]) -> list[str]:
    return value if isinstance(value, list) else [value]
