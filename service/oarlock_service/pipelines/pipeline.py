"""A pipeline's description, and the servable that a folder with its oarlock.yaml makes of it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Annotated, Any

from pydantic import Field

from oarlock import InputError
from oarlock_service.core.servable import Find
from oarlock_service.core.sources import Source
from oarlock_service.errors import NotFoundError, UnavailableError, quote
from oarlock_service.keys import LISTED, Key, Keys, Refusal, keys_of, per_request, validated
from oarlock_service.pictures.findings import Finding
from oarlock_service.pictures.reading import PictureModel, PictureServable, Reader
from oarlock_service.pictures.tasks.task import Task


@dataclass(frozen=True)
class Role:
    task: type[Task]
    keys: Mapping[str, str] = field(default_factory=dict)
    """The pipeline's keys that win over the model's own, each with its name in that task."""
    required: bool = True
    most: int = 1
    """With more than one, the key may be a list of models, and the function gets a tuple of their tasks."""

    @property
    def key(self) -> Key:
        expected = "the name of a model" + (f", or a list of up to {self.most}" if self.most > 1 else "")
        return Key(expected, hint=Annotated[tuple[str, ...], Field(min_length=1, max_length=self.most), LISTED])


@dataclass(frozen=True)
class Pipeline:
    name: str
    function: Callable[..., Awaitable[list[Finding]]]
    """Takes the request, the pixels, each role's task under the role's name, and those of `own_keys` that are set."""
    roles: Mapping[str, Role]
    own_keys: Keys = field(default_factory=dict)

    @cached_property
    def keys(self) -> Keys:
        passed_on = {key: keys_of(role.task)[its] for role in self.roles.values() for key, its in role.keys.items()}
        return {name: role.key for name, role in self.roles.items()} | passed_on | dict(self.own_keys)


class ServedPipeline(PictureServable):
    """It holds no model: each request finds the newest version of each member."""

    def __init__(self, source: Source, pipeline: Pipeline, values: Mapping[str, object], refusal: Refusal) -> None:
        super().__init__(source)
        self._pipeline, self._values = pipeline, validated(pipeline.keys, values, refusal)
        self.members: dict[str, tuple[str, ...]] = {
            role: self._values[role] for role in pipeline.roles if role in self._values
        }
        required = [name for name, role in pipeline.roles.items() if role.required]
        if not self.members.keys() >= set(required):
            raise refusal(f"a pipeline needs {' and '.join(f'`{name}: <model>`' for name in required)}")

    @property
    def task_name(self) -> str:
        return self._pipeline.name

    @property
    def options(self) -> Keys:
        return per_request(self._pipeline.keys)

    def reader(self, find: Find, options: Mapping[str, object]) -> Reader:
        return partial(self._pipeline.function, **self.arguments(find, options))

    def arguments(self, find: Find, options: Mapping[str, object]) -> dict[str, Any]:
        """What the pipeline's function takes, with a request's options."""
        values = self._values | validated(self.options, options, InputError)
        arguments = {key: values[key] for key in self._pipeline.own_keys if key in values}
        for name, models in self.members.items():
            role = self._pipeline.roles[name]
            own = {its: values[key] for key, its in role.keys.items() if key in values}
            tasks = tuple(self._task(name, model, find).with_keys(own, InputError) for model in models)
            arguments[name] = tasks if role.most > 1 else tasks[0]
        return arguments

    def check_members(self, find: Find) -> None:
        for role, models in self.members.items():
            for model in models:
                self._task(role, model, find)

    def _task(self, role: str, name: str, find: Find) -> Task:
        kind, whose = self._pipeline.roles[role].task, f"the {role} of {quote(self.name)}"
        try:
            member = find(name)
        except (NotFoundError, UnavailableError) as error:
            raise UnavailableError(f"{whose} is missing: {error}") from None
        if isinstance(member, PictureModel) and isinstance(member.task, kind):
            return member.task
        why = f": {member.why_no_pictures}" if isinstance(member, PictureModel) and not member.task else ""
        raise UnavailableError(f"{whose} must do {kind.name}, and {quote(name)} does not{why}")
