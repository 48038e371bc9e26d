"""Sluice for the AWS CDK: the construct `Sluice`, and `build_stack` for a stack that holds nothing else."""

from importlib.util import find_spec

if not find_spec("aws_cdk"):
    raise ModuleNotFoundError("sluice_cdk needs the CDK: install tenant-sluice with its extra [cdk]")

from sluice_cdk.construct import Sluice
from sluice_cdk.stack import SluiceStack, build_stack

__all__ = ["Sluice", "SluiceStack", "build_stack"]
