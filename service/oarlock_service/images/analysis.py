"""From a picture's bytes to its reply. The route and `oarlock predict` share this."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from oarlock_service.images.decode import Bytes, Picture, Reserve, decoded
from oarlock_service.images.members import Member
from oarlock_service.images.network import Array, Network
from oarlock_service.images.tasks import TASKS
from oarlock_service.images.tasks.ocr import read_page
from oarlock_service.images.tasks.results import Result
from oarlock_service.repository.model import Model
from oarlock_service.trace import Trace


@dataclass(frozen=True)
class Analysis:
    model: Model
    members: list[Member]
    threshold: float | None
    page: int
    max_pixels: int

    def __call__(
        self,
        data: Bytes,
        run: Callable[[Model, dict[str, Array]], Mapping[str, Array]],
        reserve: Reserve,
        trace: Trace,
    ) -> tuple[dict[str, Any], Picture]:
        networks = [
            Network(recipe, model.inputs, partial(run, model), reserve, trace) for model, recipe in self.members
        ]
        with ExitStack() as held:
            with trace.stage("decode"):
                picture = held.enter_context(decoded(data, self.page, self.max_pixels, reserve))
            earlier = sum(trace.stages.values())
            with trace.stage("postprocess"):
                results = self._results(networks, picture)
                within = sum(trace.stages.values()) - earlier
            trace.stages["postprocess"] -= within  # It is whatever the networks' own stages leave over.
        height, width, _ = picture.pixels.shape
        names = {"model_name": self.model.name, "model_version": self.model.version}
        pages = {"page": self.page, "pages": picture.pages} if picture.pages else {}
        return {**names, "width": width, "height": height, **pages, "results": results}, picture

    def _results(self, networks: list[Network], picture: Picture) -> list[Result]:
        scorer = networks[1] if self.model.config.task == "ocr" else networks[0]
        threshold = scorer.recipe.threshold if self.threshold is None else self.threshold
        if self.model.config.task == "ocr":
            return read_page(networks[0], scorer, next(iter(networks[2:]), None), picture.pixels, threshold)
        return TASKS[scorer.recipe.task](scorer, picture.pixels, threshold)
