"""Writes the table of supported ops at the end of docs/operators.md: `python -m tests.cases.manual`."""

import sys
from collections import defaultdict
from pathlib import Path

from oarlock.formats.lowering.registry import ENTRIES

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
HEADING = "## Supported ops\n"


def updated(page):
    """The page with a fresh table. A family is a module of lowering entries."""
    families = defaultdict(lambda: ([], []))
    for (is_pir, name), entry in sorted(ENTRIES.items()):
        module = sys.modules[getattr(entry.lower, "func", entry.lower).__module__]
        families[Path(module.__file__).stem][is_pir].append(f"`{name}`")
    counts = [sum(len(names[is_pir]) for names in families.values()) for is_pir in (False, True)]
    lines = [
        page.partition(HEADING)[0] + HEADING,
        f"| Family | ProgramDesc ({counts[0]} ops) | PIR ({counts[1]} ops) |",
        "|---|---|---|",
        *(f"| {family} | {' '.join(old)} | {' '.join(new)} |" for family, (old, new) in sorted(families.items())),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
