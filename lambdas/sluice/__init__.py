"""Files mixed audit records by tenant and hour, and proves that none was lost."""

from sluice.compat.importer import install as _serve_old_import_paths

_serve_old_import_paths()
