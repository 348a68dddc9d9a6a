"""A table of text, and its Markdown and LaTeX forms."""

import html
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "→": r"$\to$",
    # After \\, an opening bracket or a star would be read as its argument.
    "[": "{[}",
    "*": "{*}",
} | {character: f"\\{character}" for character in "&%$#_{}"}


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    note: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    # So many columns hold labels; the rest hold numbers.
    labels: int = 1

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        rows = line("th", self.columns) + "".join(line("td", row) for row in self.rows)
        title, note = map(html.escape, (self.title, self.note))
        return f"<table><caption>{title}</caption>{rows}</table><p>{note}</p>"

    def markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return f"| {' | '.join(map(_markdown_text, cells))} |"

        rule = "|" + "---|" * self.labels + "--:|" * (len(self.columns) - self.labels)
        lines = [line(self.columns), rule, *map(line, self.rows)]
        return "\n".join(
            [f"**{_markdown_text(self.title)}**", "", *lines, "", _markdown_text(self.note), ""]
        )

    def latex(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return " & ".join(map(_latex_text, cells)) + r" \\"

        alignment = "l" * self.labels + "r" * (len(self.columns) - self.labels)
        caption = _latex_text(f"{self.title}. {self.note}")
        return "\n".join(
            [
                r"\begin{table}",
                r"\centering",
                rf"\caption{{{caption}}}",
                rf"\begin{{tabular}}{{{alignment}}}",
                *(r"\hline", line(self.columns), r"\hline", *map(line, self.rows), r"\hline"),
                r"\end{tabular}",
                r"\end{table}",
                "",
            ]
        )


def number(value: float, sign: str = "") -> str:
    return "n/a" if math.isnan(value) else f"{value:{sign}z.1f}"


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text)


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)
