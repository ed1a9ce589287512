"""From a picture's bytes to what a model or a pipeline finds in it."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from oarlock import InputError, ModelError
from oarlock.model import CONFIG_FILE
from oarlock_service.core.request import Request
from oarlock_service.core.servable import Find, Servable, ServedModel
from oarlock_service.errors import quote
from oarlock_service.keys import Keys, keys_of, per_request, refuse_unknown, validated
from oarlock_service.pictures.files import Bytes, File, Page, open_file
from oarlock_service.pictures.findings import Array, Finding
from oarlock_service.pictures.tasks.task import Task

Reader = Callable[[Request, Array], Awaitable[list[Finding]]]


class PictureServable(Servable):
    @property
    def task_name(self) -> str | None:
        """None if it takes no pictures."""
        raise NotImplementedError

    @property
    def options(self) -> Keys:
        """The keys that a request may set."""
        raise NotImplementedError

    def reader(self, find: Find, options: Mapping[str, object]) -> Reader:
        raise NotImplementedError


class PictureModel(ServedModel, PictureServable):
    task: Task | None = None
    why_no_pictures = f"its folder has no infer_cfg.yml, inference.yml or deploy.yaml, and no task in {CONFIG_FILE}"

    @property
    def task_name(self) -> str | None:
        return self.task.name if self.task else None

    @property
    def options(self) -> Keys:
        return per_request(keys_of(type(self.require_task())))

    def reader(self, find: Find, options: Mapping[str, object]) -> Reader:
        return self.require_task().with_keys(validated(self.options, options, InputError), InputError).read

    def require_task(self) -> Task:
        if self.task is None:
            raise ModelError(f"model {quote(self.name)} takes tensors but no pictures: {self.why_no_pictures}")
        return self.task


def reader_for(
    request: Request, servable: Servable, options: Mapping[str, object], besides: Collection[str] = ()
) -> Reader:
    """With the request's own options, and with a pipeline's models pinned. `besides` are the caller's own options."""
    assert isinstance(servable, PictureServable)
    refuse_unknown(options, [*servable.options, *besides], "option", InputError)
    return servable.reader(request.pin, options)


async def read_picture(request: Request, reader: Reader, data: Bytes, number: int) -> dict[str, Any]:
    """One page's size and findings."""
    async with open_file(request, data) as file, file.page(number) as page:
        return page_reply(file, number, page, await reader(request, page.pixels))


def page_reply(file: File, number: int, page: Page, results: list[Finding]) -> dict[str, Any]:
    height, width, _ = page.pixels.shape
    pages = {"page": number, "pages": file.pages} if file.pages else {}
    return {"width": width, "height": height, **pages, "results": results}
