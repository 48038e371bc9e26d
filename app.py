"""`cdk deploy -c env=NAME` deploys the stack that conf/NAME.toml describes."""

import sys
from pathlib import Path

from aws_cdk import App

from sluice.core.errors import SluiceError
from sluice_cdk import build_stack

CONF = Path(__file__).parent / "conf"

app = App()
try:
    build_stack(app, CONF / f"{app.node.try_get_context('env') or 'dev'}.toml")
except SluiceError as error:
    sys.exit(f"Error: {error}")
app.synth()
