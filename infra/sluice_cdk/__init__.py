"""Sluice for the AWS CDK. It imports the package `sluice`, and is never part of the Lambda asset."""

from sluice_cdk.stack import SluiceStack, build_stack

__all__ = ["SluiceStack", "build_stack"]
