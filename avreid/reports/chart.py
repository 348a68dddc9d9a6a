"""A Matplotlib figure with its words, and the style that all share."""

import base64
import html
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

_STYLE: Any = {
    # Otherwise a name with two dollar signs is parsed as mathematics.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "avreid",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
}


@contextmanager
def chart_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # A page's text is drawn by the browser, which has more fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    note: str
    figure: Figure

    def data_url(self) -> str:
        content = io.BytesIO()
        with chart_style():
            self.figure.savefig(content, format="svg", metadata={"Date": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"

    def __repr__(self) -> str:
        return f"<Chart {self.name}: {self.title}>"

    def _repr_html_(self) -> str:
        return f'<img src="{self.data_url()}" alt="{html.escape(self.title)}">'

    def save_pdf(self, folder: Path) -> None:
        with chart_style():
            self.figure.savefig(folder / f"{self.name}.pdf")
