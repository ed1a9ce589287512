"""One loaded version of a model."""

import asyncio
import importlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from oarlock.backends import Backend
from oarlock.errors import InputError, ModelError
from oarlock.executor import Executor, TensorSpec
from oarlock.formats.config import CONFIG_FILE, Config, read_config
from oarlock.loading import load_executor
from oarlock_service.images.recipes import Recipe, SidecarError, check_dictionary, read_recipe, unused_keys
from oarlock_service.logs import log
from oarlock_service.repository.sources import Source
from oarlock_service.repository.statistics import Statistics


@dataclass(eq=False)
class Model:
    """Requests `acquire` and `release` it, on the event loop, so that it outlives the last of them."""

    source: Source
    config: Config
    program: Executor | None
    """None for a pipeline, which only names other models."""
    recipe: Recipe | None = None
    """How it takes pictures."""
    why_no_pictures: str = (
        f"its folder has no infer_cfg.yml, inference.yml or deploy.yaml, and no task in {CONFIG_FILE}"
    )
    load_seconds: float = 0
    statistics: Statistics = field(default_factory=Statistics)
    _users: int = 0
    _unused: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def version(self) -> str:
        return str(self.source.version)

    @property
    def executor(self) -> Executor:
        if self.program is None:
            raise InputError(f"{self.name} is a pipeline and takes no tensors; post a picture to its /image route")
        return self.program

    @property
    def inputs(self) -> Sequence[TensorSpec]:
        return self.program.inputs if self.program else ()

    @property
    def outputs(self) -> Sequence[TensorSpec]:
        return self.program.outputs if self.program else ()

    @property
    def max_batch_size(self) -> int:
        """The rows that waiting requests may be stacked into; 0 if they may not."""
        stackable = self.config.max_batch_size > 1 and self.program is not None and self.program.rows_are_independent
        return self.config.max_batch_size if stackable else 0

    def acquire(self) -> None:
        self._users += 1
        self._unused.clear()

    def release(self) -> None:
        self._users -= 1
        if not self._users:
            self._unused.set()

    async def drain(self) -> None:
        while self._users:
            await self._unused.wait()

    def close(self) -> None:
        if self.program is not None:
            self.program.close()
            self.program = None


def open_model(source: Source, backend: Backend, engine: str | None = None, precision: str = "fp32") -> Model:
    """Load and warm a model. Slow: runs on the repository's own thread."""
    started = time.monotonic()
    config = read_config(source.folder)
    program = None if config.task == "ocr" else load_executor(source.folder, backend, None, engine, precision)
    model = Model(source, config, program)
    try:
        _prepare_for_pictures(model)
    except ModelError:
        model.close()
        raise
    if unused := unused_keys(config, model.recipe.task if model.recipe else config.task):
        log.warning("%s: its task has no use for these keys of %s: %s", model.name, CONFIG_FILE, ", ".join(unused))
    model.load_seconds = time.monotonic() - started
    if config.max_batch_size > 1 and not model.max_batch_size:
        log.warning(
            "%s: max_batch_size is ignored, since the outputs cannot be split into one row a request", model.name
        )
    return model


def _prepare_for_pictures(model: Model) -> None:
    config, folder = model.config, model.source.folder
    if config.task:  # Others may never get a picture, so they leave these imports to their first.
        importlib.import_module("oarlock_service.images.analysis")
    if config.task == "ocr":
        if not (config.detector and config.recognizer):
            raise ModelError(f"{folder / CONFIG_FILE}: a pipeline needs `detector: <model>` and `recognizer: <model>`")
        return
    try:
        recipe = read_recipe(folder, config, model.inputs)
        if recipe and recipe.task == "text-recognition" and (shape := model.outputs[0].shape) and shape[-1] > 0:
            check_dictionary(recipe.labels, shape[-1])
        model.recipe = recipe
    except ModelError as error:
        # Whoever wrote settings for pictures wants pictures, so an older version that takes them should serve on.
        if not isinstance(error, SidecarError) and (config.task or unused_keys(config, None)):
            raise
        model.why_no_pictures = str(error)
        log.warning("%s takes tensors but no pictures: %s", model.name, error)
