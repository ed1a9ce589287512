"""Oarlock's own protocol for pictures: a file and options in, one JSON object out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from oarlock import InputError, TooLargeError
from oarlock_service.core.request import Request
from oarlock_service.core.servable import Servable
from oarlock_service.keys import NUMERIC, Key, keys_of, validated
from oarlock_service.pictures.files import Bytes
from oarlock_service.pictures.reading import PictureServable, Reader, read_picture, reader_for

MAX_PICTURES = 256
"""In one request, by any protocol."""


@dataclass(frozen=True)
class Order:
    """The options that are not the task's."""

    page: Annotated[int, Field(ge=1, le=10**9), NUMERIC, Key("a whole number from 1")] = 1
    timeout: Annotated[int, Field(ge=0, lt=2**63), NUMERIC, Key("a whole number of microseconds")] = 0


def read_options(request: Request, servable: Servable, options: Mapping[str, object]) -> tuple[Order, Reader]:
    order = Order(**validated(keys_of(Order), options, InputError))
    if order.timeout:
        request.set_timeout(order.timeout / 1e6)
    return order, reader_for(request, servable, options, besides=keys_of(Order))


async def answer(request: Request, servable: Servable, data: Bytes, options: Mapping[str, object]) -> dict[str, Any]:
    return {"model_name": servable.name, "model_version": servable.version} | await read(
        request, servable, data, options
    )


async def read(request: Request, servable: Servable, data: Bytes, options: Mapping[str, object]) -> dict[str, Any]:
    order, reader = read_options(request, servable, options)
    return await read_picture(request, reader, data, order.page)


def task_of(servable: Servable) -> str | None:
    """None if it takes no pictures."""
    return servable.task_name if isinstance(servable, PictureServable) else None


def options_among(servable: Servable, parameters: Mapping[str, object]) -> dict[str, object]:
    """Clients of the tensor protocols add parameters of their own, which are no fault."""
    assert isinstance(servable, PictureServable)
    return {name: parameters[name] for name in (*servable.options, "page") if name in parameters}


def require_few(count: int) -> None:
    if count > MAX_PICTURES:
        raise TooLargeError(f"the request has {count} pictures, and the limit is {MAX_PICTURES}")
