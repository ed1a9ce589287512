"""A pipeline's description, and the servable that a folder with its oarlock.yaml makes of it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from oarlock import InputError
from oarlock_service.core.servable import Find
from oarlock_service.core.sources import Source
from oarlock_service.errors import NotFoundError, UnavailableError, quote
from oarlock_service.keys import Key, Keys, Refusal, keys_of, per_request, validated
from oarlock_service.pictures.findings import Finding
from oarlock_service.pictures.reading import PictureModel, PictureServable, Reader
from oarlock_service.pictures.tasks.task import Task


@dataclass(frozen=True)
class Role:
    task: type[Task]
    keys: Mapping[str, str] = field(default_factory=dict)
    """The pipeline's keys that win over the model's own, each with its name in that task."""
    required: bool = True


@dataclass(frozen=True)
class Pipeline:
    name: str
    function: Callable[..., Awaitable[list[Finding]]]
    """Takes the request, the pixels, and each role's task under the role's name."""
    roles: Mapping[str, Role]

    @property
    def keys(self) -> Keys:
        passed_on = {key: keys_of(role.task)[its] for role in self.roles.values() for key, its in role.keys.items()}
        return dict.fromkeys(self.roles, Key("the name of a model", hint=str)) | passed_on


class ServedPipeline(PictureServable):
    """It holds no model: each request finds the newest version of each member."""

    def __init__(self, source: Source, pipeline: Pipeline, values: Mapping[str, object], refusal: Refusal) -> None:
        super().__init__(source)
        self._pipeline, self._values = pipeline, validated(pipeline.keys, values, refusal)
        self.members: dict[str, str] = {role: self._values[role] for role in pipeline.roles if role in self._values}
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
        return partial(self._pipeline.function, **self.tasks(find, options))

    def tasks(self, find: Find, options: Mapping[str, object]) -> dict[str, Task]:
        values, tasks = self._values | validated(self.options, options, InputError), {}
        for name in self.members:
            own = {its: values[key] for key, its in self._pipeline.roles[name].keys.items() if key in values}
            tasks[name] = self._task(name, find).with_keys(own, InputError)
        return tasks

    def check_members(self, find: Find) -> None:
        for role in self.members:
            self._task(role, find)

    def _task(self, role: str, find: Find) -> Task:
        name, kind, whose = self.members[role], self._pipeline.roles[role].task, f"the {role} of {quote(self.name)}"
        try:
            member = find(name)
        except (NotFoundError, UnavailableError) as error:
            raise UnavailableError(f"{whose} is missing: {error}") from None
        if isinstance(member, PictureModel) and isinstance(member.task, kind):
            return member.task
        why = f": {member.why_no_pictures}" if isinstance(member, PictureModel) and not member.task else ""
        raise UnavailableError(f"{whose} must do {kind.name}, and {quote(name)} does not{why}")
