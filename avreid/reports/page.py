"""Self-contained HTML pages."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=PackageLoader("avreid.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


class Inlined(NamedTuple):
    """A style sheet or script, and the hash by which a Content-Security-Policy allows it."""

    text: str
    hash: str


def inlined(*names: str) -> Inlined:
    """Files among the templates, joined."""
    folder = files("avreid.reports") / "templates"
    text = "\n".join((folder / name).read_text(encoding="utf-8") for name in names)
    digest = hashlib.sha256(text.encode()).digest()
    return Inlined(text, f"sha256-{base64.b64encode(digest).decode()}")


def write_page(path: Path, template: str, **values: Any) -> None:
    page = _TEMPLATES.get_template(template).render(**values)
    path.write_text(page, encoding="utf-8", errors="backslashreplace")
