"""A table of text, for a terminal, Markdown or HTML. Cells stay text in all three."""

from __future__ import annotations

import html
import re
from dataclasses import dataclass

from rich.cells import cell_len

from din_plugin.serving.picture import printable


@dataclass(frozen=True)
class Table:
    """The first `labels` columns are aligned left, and the others right.

    >>> print(Table(["Model", "GAUC"], [["a|b", "0.7"]]).markdown())
    | Model | GAUC |
    |---|---:|
    | a\\|b | 0.7 |
    """

    headings: list[str]
    rows: list[list[str]]
    labels: int = 1

    def text(self) -> str:
        rows = [[printable(cell) for cell in row] for row in (self.headings, *self.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])

        def padded(place: int, cell: str) -> str:
            space = " " * (widths[place] - cell_len(cell))
            return cell + space if place < self.labels else space + cell

        return "\n".join("  ".join(map(padded, range(len(r)), r)).rstrip() for r in rows)

    def markdown(self) -> str:
        head, *body = (
            "| " + " | ".join(map(markdown_text, row)) + " |" for row in (self.headings, *self.rows)
        )
        rule = "|" + "---|" * self.labels + "---:|" * (len(self.headings) - self.labels)
        return "\n".join([head, rule, *body])

    def html(self) -> str:
        def line(tag: str, row: list[str]) -> str:
            cells = (
                f'<{tag} style="text-align:{"left" if place < self.labels else "right"}">'
                f"{html.escape(cell)}</{tag}>"
                for place, cell in enumerate(row)
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = "".join(line("td", row) for row in self.rows)
        return f"<table><thead>{line('th', self.headings)}</thead><tbody>{body}</tbody></table>"


def markdown_text(text: str) -> str:
    """The text with Markdown's and HTML's marks escaped."""
    return re.sub(r"([\\|`*\[\]<>$&])", r"\\\1", printable(text))
