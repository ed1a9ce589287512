"""Oarlock's own protocol for pictures: a file and options in, one JSON object out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from oarlock import InputError
from oarlock_service.core.request import Request
from oarlock_service.core.servable import Servable
from oarlock_service.keys import NUMERIC, Key, keys_of, validated
from oarlock_service.pictures.reading import Reader, read_picture, reader_for


@dataclass(frozen=True)
class Order:
    """The options that are not the task's."""

    page: Annotated[int, Field(ge=1, le=10**9), NUMERIC, Key("a whole number from 1")] = 1
    timeout: Annotated[int, Field(ge=0, lt=2**63), NUMERIC, Key("a whole number of microseconds")] = 0


def read_options(request: Request, servable: Servable, options: Mapping[str, object]) -> tuple[Order, Reader]:
    order = Order(**validated(keys_of(Order), options, InputError))
    request.set_timeout(order.timeout / 1e6 or None)
    return order, reader_for(request, servable, options, besides=keys_of(Order))


async def answer(
    request: Request, servable: Servable, data: bytes | bytearray, options: Mapping[str, object]
) -> dict[str, Any]:
    order, reader = read_options(request, servable, options)
    names = {"model_name": servable.name, "model_version": servable.version}
    return names | await read_picture(request, reader, data, order.page)
