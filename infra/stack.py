"""The stack, under the path that a checkout's own app.py may import it from."""

from sluice_cdk.stack import SluiceStack, build_stack

__all__ = ["SluiceStack", "build_stack"]
