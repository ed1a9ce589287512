"""What describes a route, and the choice of the model that answers it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from oarlock_service.core.repository import Repository
from oarlock_service.core.request import Request
from oarlock_service.core.servable import Servable
from oarlock_service.errors import NotFoundError, UnavailableError, quote
from oarlock_service.protocols.picture import task_of

Json = dict[str, Any]
Score = Annotated[float, Field(ge=0, le=1)]

MAX_LOG_ID = 1024


class Fields(BaseModel):
    """A request's JSON, whose names are these in camel case. As in PaddleX, others are ignored."""

    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False)

    encoded: str = Field(alias="image", description="The file, in base64.")
    visualize: bool | None = Field(default=None, description="Add drawn pictures, unless this is false.")
    log_id: str | None = Field(default=None, max_length=MAX_LOG_ID, description="Comes back in the reply.")

    @property
    def draws(self) -> bool:
        return self.visualize is not False


F = TypeVar("F", bound=Fields)


@dataclass(frozen=True)
class Route(Generic[F]):
    name: str
    task: str
    fields: type[F]
    answer: Callable[[Request, Servable, F, bytes], Awaitable[Json]]
    """From the fields and the decoded file to the reply's `result`. Its docstring describes the route in /docs."""
    requires: Callable[[Servable], bool] = lambda _: True
    requirement: str = ""
    """`requires` in words, to follow the task's name."""
    prefers: Callable[[Servable], bool] = lambda _: True
    """Others that suit it answer only if none of these is loaded."""

    def suits(self, servable: Servable) -> bool:
        return task_of(servable) == self.task and self.requires(servable)

    def choose(self, repository: Repository) -> str:
        """The model that has the route's name, or else the only one of its task."""
        needed = f"/{self.name} needs a model that does {self.task}{self.requirement}"
        if repository.knows(self.name):
            if not self.suits(repository.get(self.name)):
                raise NotFoundError(f"{needed}, and the one named {self.name} does not; give that one another name")
            return self.name
        newest = {servable.name: servable for servable in reversed(repository.servables())}
        suited = [servable for servable in newest.values() if self.suits(servable)]
        names = sorted(servable.name for servable in list(filter(self.prefers, suited)) or suited)
        if len(names) == 1:
            return names[0]
        if names:
            raise NotFoundError(f"{needed}, and {quote(names)} all do; name the folder of one of them {self.name}")
        if not repository.ready:
            raise UnavailableError(f"{needed}, and none is ready; POST /v2/repository/index gives each model's state")
        raise NotFoundError(f"{needed}, and none is loaded; serve one, with `task: {self.task}` in its oarlock.yaml")


AnyRoute = Route[Any]
