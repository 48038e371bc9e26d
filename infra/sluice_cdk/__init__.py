"""Sluice for the AWS CDK: the construct `Sluice`, and `build_stack` for a stack that holds nothing else."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

__all__ = ["Sluice", "SluiceStack", "build_stack"]

if TYPE_CHECKING:
    from sluice_cdk.construct import Sluice
    from sluice_cdk.stack import SluiceStack, build_stack
else:

    def __getattr__(name: str) -> object:
        """Importing the CDK starts Node and takes seconds, which building an asset does not need."""
        if name not in __all__:
            raise AttributeError(f"module 'sluice_cdk' has no attribute {name!r}")
        if not find_spec("aws_cdk"):
            raise ModuleNotFoundError("sluice_cdk needs the CDK: install tenant-sluice with its extra [cdk]")
        return getattr(import_module("sluice_cdk.stack"), name)
