"""The report that `summary()` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import TypeAlias

import pandas as pd

Section: TypeAlias = Mapping[str, str] | pd.DataFrame


@dataclass(frozen=True, repr=False)
class Summary:
    """A report that prints as text and shows as HTML in a notebook.

    Each section is a table, or labelled lines.
    """

    title: str
    sections: Mapping[str, Section]

    def __repr__(self) -> str:
        lines = [self.title, "=" * len(self.title)]
        for heading, section in self.sections.items():
            lines += ["", heading, *(f"  {line}" for line in _text_lines(section))]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        body = "".join(
            f"<h4>{escape(heading)}</h4>{_html_table(section)}"
            for heading, section in self.sections.items()
        )
        # The two classes keep MathJax from reading a name with dollars as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<h3>{escape(self.title)}</h3>{body}</div>"
        )


def _text_lines(section: Section) -> list[str]:
    if isinstance(section, pd.DataFrame):
        return list(section.to_string(float_format="{:.5g}".format).splitlines())
    width = max(map(len, section), default=0)
    return [f"{label:<{width}}  {value}" for label, value in section.items()]


def _html_table(section: Section) -> str:
    if isinstance(section, pd.DataFrame):
        return str(section.to_html(float_format="{:.5g}".format, border=0))
    rows = "".join(
        f'<tr><th style="text-align:left">{escape(label)}</th>'
        f'<td style="text-align:left">{escape(value)}</td></tr>'
        for label, value in section.items()
    )
    return f'<table style="margin-left:0">{rows}</table>'
