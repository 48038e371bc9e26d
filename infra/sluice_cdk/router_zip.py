"""`python -m sluice_cdk.router_zip FILE.zip` builds the zip that replaces an s3-object-router function."""

import sys
from pathlib import Path

from sluice_cdk.bundle import build_router_zip

if __name__ == "__main__":
    build_router_zip(Path(sys.argv[1]))
