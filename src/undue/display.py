"""How a result record shows itself: it lists sentences and tables, which become text or HTML here."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from html import escape
from importlib import import_module
from types import ModuleType
from typing import ClassVar, NamedTuple

from undue.terminal import paragraph, printable, table


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]  # cells as they are to be shown
    left: Collection[int] = (0,)  # the columns of words; the others are numbers

    @classmethod
    def of(cls, columns: Mapping[str, Iterable[object]], left: Collection[int] = (0,)) -> "Table":
        return cls(list(columns), list(zip(*columns.values(), strict=True)), left)


Block = str | Table


class Displayed:
    """A record that reads well in a terminal and a notebook. A dataclass needs `repr=False` to keep this."""

    words: ClassVar[str]  # the module of `undue.show.words` whose `blocks(record)` words it

    def blocks(self) -> Iterable[Block]:
        """The headline, then any further paragraphs and tables, as plain text."""
        return wording(self).blocks(self)

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        # These classes stop Jupyter from reading the text between two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{as_html(self.blocks())}</div>'


def wording(record: Displayed) -> ModuleType:
    """The module that words a record. Records hold numbers, and only showing one loads the layer above."""
    return import_module(f"undue.show.words.{record.words}")


def as_text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(paragraph(block) if isinstance(block, str) else table(*block) for block in blocks)


def as_html(blocks: Iterable[Block]) -> str:
    return "\n".join(
        f"<p>{escape(printable(block))}</p>" if isinstance(block, str) else _html_table(block)
        for block in blocks
    )


def _html_table(block: Table) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        aligned = (("left" if at in block.left else "right", cell) for at, cell in enumerate(cells))
        parts = (
            f'<{tag} style="text-align:{side}">{escape(printable(cell))}</{tag}>' for side, cell in aligned
        )
        return f"<tr>{''.join(parts)}</tr>"

    body = "\n".join(line("td", row) for row in block.rows)
    inside = f"<thead>{line('th', block.header)}</thead><tbody>{body}</tbody>"
    return f'<div style="overflow-x:auto"><table>{inside}</table></div>'
