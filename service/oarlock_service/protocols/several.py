"""Several pictures or pages in one request."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from oarlock import TooLargeError
from oarlock_service.core.request import Request

T = TypeVar("T")
Item = TypeVar("Item")


async def each_that_fits(request: Request, function: Callable[[Item], Awaitable[T]], items: Sequence[Item]) -> list[T]:
    """Side by side while the memory allows it, and from then on one at a time: each may still fit alone."""
    if len(items) == 1:
        return [await function(items[0])]
    answers: dict[int, T] = {}
    is_crowded = False

    async def attempt(index: int) -> None:
        nonlocal is_crowded
        try:
            if not is_crowded:
                answers[index] = await function(items[index])
        except TooLargeError:
            is_crowded = True

    await request.each(attempt, range(len(items)))
    return [answers[index] if index in answers else await function(item) for index, item in enumerate(items)]
