"""Plain tables for a terminal. Names come from a model's file, so no cell is read as markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from oarlock_service.logs import printable

_PIPED_WIDTH = 200


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column whose name starts with > is aligned to the right. Without names there is no header."""
    table = Table(box=None, show_header=any(columns), header_style="dim", padding=(0, 0, 0, 2))
    for name in columns:
        table.add_column(name.removeprefix(">"), justify="right" if name.startswith(">") else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    console.print(Text(printable(title), "bold"), table, "", sep="\n")
