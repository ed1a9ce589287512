"""What `oarlock serve` prints once its models are loaded."""

import shlex
from collections.abc import Iterator
from urllib.parse import quote

from oarlock_service.core.servable import ServedModel
from oarlock_service.logs import printable
from oarlock_service.pipelines.pipeline import ServedPipeline
from oarlock_service.protocols.examples import example_command
from oarlock_service.protocols.picture import task_of
from oarlock_service.protocols.tensors import datatype
from oarlock_service.service import Service
from oarlock_service.sizes import format_size


def banner(service: Service, url: str) -> str:
    return "\n".join(map(printable, _lines(service, url)))


def _lines(service: Service, url: str) -> Iterator[str]:
    yield f"Oarlock is {'ready' if service.ready else 'NOT ready'} at {url}"
    yield f"Device: {service.backend.description}"
    if service.backend.note:
        yield f"        {service.backend.note}"
    core = service.core
    yield f"Workers: {core.workers}, threads: {service.threads}, memory limit: {format_size(core.budget.limit)}"

    models = service.repository.servables()
    for model in models:
        yield ""
        yield f"{model.name}, version {model.version}"
        if isinstance(model, ServedPipeline):
            yield from (f"  {role}  {', '.join(names)}" for role, names in model.members.items())
        for role, specs in [("input ", model.inputs), ("output", model.outputs)]:
            yield from (f"  {role}  {spec.name}  {datatype(spec.dtype)}  {list(spec.shape)}" for spec in specs)
    for row in service.repository.index():
        if row.failed:
            yield ""
            yield f"{row.name}, version {row.version}, failed to load: {row.reason}"

    key = ' -H "Authorization: Bearer $OARLOCK_API_KEY"' if service.api_key else ""
    if viewers := sorted(filter(task_of, models), key=lambda model: isinstance(model, ServedModel)):
        route = shlex.quote(f"{url}/v1/models/{quote(viewers[0].name, safe='')}/image")
        yield ""
        yield f"Drop a picture on {url}/ in a browser, or post one:"
        yield f"  curl -s{key} --data-binary @photo.jpg {route}"
    if first := next((model for model in models if isinstance(model, ServedModel)), None):
        route = shlex.quote(f"{url}/v2/models/{quote(first.name, safe='')}/infer")
        yield ""
        yield f"Try it, or open {url}/docs:"
        yield f"  {example_command(first.model)} | curl -s{key} -d @- {route}"
