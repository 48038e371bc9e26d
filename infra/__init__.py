"""The CDK stack. It imports the package; the package never imports it."""

import sluice  # noqa: F401 (it serves this package's old names too)
