"""The CDK stack. It imports the package; the package never imports it."""

import sluice  # noqa: F401 (importing it makes this package's old names importable)
