"""A choice of a file's pages, as people write it: `1-3,7,9-`."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import PlainValidator

from oarlock import InputError
from oarlock_service.errors import quote
from oarlock_service.keys import Key, Refusal

_RANGE = re.compile(r"\s*([1-9]\d{0,8})\s*(?:([-\u2013])\s*([1-9]\d{0,8})?\s*)?", re.ASCII)
_MAX_RANGES = 1000
_EXPECTED = "page numbers from 1 and rising ranges, such as 1-3,7,9-"


@dataclass(frozen=True)
class Pages:
    ranges: tuple[tuple[int, int | None], ...] = ((1, None),)
    """The first and last page of each. None is the file's last."""

    def of(self, count: int | None) -> list[int]:
        """In the file's order, each once. A range may reach past the end, but not start there."""
        count, numbers = count or 1, list[int]()
        for first, last in sorted(self.ranges, key=lambda each: each[0]):
            if first > count:
                raise InputError(f"there is no page {first}: the file has {count}")
            numbers += range(max(first, numbers[-1] + 1 if numbers else 1), min(last or count, count) + 1)
        return numbers


def parse_pages(text: str, refusal: Refusal) -> Pages:
    matches = [_RANGE.fullmatch(part) for part in text.split(",", _MAX_RANGES)]
    ranges = [(int(it[1]), int(it[3] or it[1]) if it[3] or not it[2] else None) for it in matches if it]
    if len(ranges) < len(matches) or any(last and last < first for first, last in ranges):
        raise refusal(f"pages must be {_EXPECTED}, not {quote(text)}")
    return Pages(tuple(ranges))


def _from_option(value: object) -> Pages:
    """JSON may give a number, or a list."""
    if isinstance(value, Pages):
        return value
    return parse_pages(",".join(map(str, value)) if isinstance(value, list) else str(value), ValueError)


PageRanges = Annotated[Pages, PlainValidator(_from_option), Key(_EXPECTED, per_request=True)]
