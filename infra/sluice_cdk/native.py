"""Making sure that every shared library in an asset can be loaded in Lambda."""

from pathlib import Path

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from sluice.core.errors import SluiceError

# The system libraries that a manylinux wheel may rely on and that Lambda's Python runtimes provide.
IN_LAMBDA = (
    "ld-linux",
    "libc.so",
    "libm.so",
    "libdl.so",
    "librt.so",
    "libpthread.so",
    "libgcc_s.so",
    "libstdc++.so",
    "libz.so",
)

_ATOMIC = "libatomic.so.1"


def make_loadable(folder: Path) -> None:
    libraries = {path.name: path for path in folder.rglob("*.so*")}
    for path in libraries.values():
        _drop_unused_libatomic(path)
        for name in needed_by(path):
            if name not in libraries and not name.startswith(IN_LAMBDA):
                raise SluiceError(f"{path.name} needs {name}, which is neither in the asset nor in Lambda")


def needed_by(path: Path) -> dict[str, int]:
    """Maps each library that an ELF file needs to the file offset of its DT_NEEDED entry."""
    with path.open("rb") as file:
        dynamic = ELFFile(file).get_section_by_name(".dynamic")
        assert isinstance(dynamic, DynamicSection)
        return {
            getattr(tag, "needed", ""): dynamic["sh_offset"] + number * dynamic["sh_entsize"]
            for number, tag in enumerate(dynamic.iter_tags())
            if tag["d_tag"] == "DT_NEEDED"
        }


def _drop_unused_libatomic(path: Path) -> None:
    """regopy links libatomic, which Lambda lacks, but never calls it. Overwrite that entry with libc's."""
    if _ATOMIC not in (needed := needed_by(path)):
        return
    with path.open("r+b") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym")
        assert isinstance(symbols, SymbolTableSection)
        if not any(symbol.name.startswith(("__atomic", "atomic_")) for symbol in symbols.iter_symbols()):
            file.seek(needed["libc.so.6"])
            entry = file.read(16)  # A tag and a value, of 64 bits each.
            file.seek(needed[_ATOMIC])
            file.write(entry)
