"""Compile the modules that avreid imports: python tools/compile_imports.py [MODULE]...

`make` runs this after installing. Compiling every module of every dependency takes minutes, and
where PYTHONDONTWRITEBYTECODE is set, compiling none costs each command that long again.
"""

import ast
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

# What libraries import only once they are used.
LATE = ("torch._dynamo", "pydantic.type_adapter")


def imported_by(package: Path) -> set[str]:
    """The package's modules, and all that they import, inside functions too."""
    names = set()
    for file in package.rglob("*.py"):
        names.add(".".join(file.relative_to(package.parent).with_suffix("").parts))
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names.update(f"{node.module}:{alias.name}" for alias in node.names)
    return {name for name in names if not name.endswith(("__init__", "__main__"))}


def main(*others: str) -> None:
    sys.dont_write_bytecode = False
    package = Path(import_module("avreid").__path__[0])
    for name in (*sorted(imported_by(package)), *LATE, *others):
        module, _, attribute = name.partition(":")
        # An optional dependency may be missing. Some libraries load a name on first access.
        with suppress(ImportError):
            getattr(import_module(module), attribute, None)
    import_module("PIL.Image").init()  # Its file formats.


if __name__ == "__main__":
    main(*sys.argv[1:])
