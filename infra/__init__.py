"""Where release 0.1.0 had the stack. It is now the package `sluice_cdk`, in this folder."""

import sluice  # noqa: F401 (importing it makes this package's old names importable)
