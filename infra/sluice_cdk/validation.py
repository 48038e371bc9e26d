"""Checks that must wait for synth, since the host app may add to itself after Sluice."""

from collections.abc import Callable

import jsii
from constructs import Construct, IValidation


def refuse_at_synth(scope: Construct, is_wrong: Callable[[], object], message: str) -> None:
    scope.node.add_validation(_Validation(is_wrong, message))


@jsii.implements(IValidation)
class _Validation:
    def __init__(self, is_wrong: Callable[[], object], message: str) -> None:
        self._is_wrong, self._message = is_wrong, message

    def validate(self) -> list[str]:
        return [self._message] if self._is_wrong() else []
