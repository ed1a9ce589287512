"""What the tasks that report scored classes share: labels, and a threshold that may differ by class."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Self

import numpy as np
import orjson
from pydantic import BeforeValidator

from oarlock_service.keys import Fraction, Key, Refusal, keys_of, refuse_unknown, validated
from oarlock_service.pictures.findings import Array
from oarlock_service.pictures.tasks.task import Labels, Task

_MAX_MAP_TEXT = 1 << 16


def _by_class(value: object) -> object:
    """A URL or a form gives a map as text: `cat:0.3,dog:0.6`, or JSON."""
    if isinstance(value, str) and ":" in value and len(value) <= _MAX_MAP_TEXT:
        is_json = value.lstrip().startswith("{")
        value = orjson.loads(value) if is_json else dict(pair.rsplit(":", 1) for pair in value.split(","))
    return {str(name).strip(): each for name, each in value.items()} if isinstance(value, Mapping) else value


ClassThresholds = Annotated[
    float,
    Key(
        "a number from 0 to 1, or a map from classes to such numbers (in a URL: cat:0.3,dog:0.6)",
        per_request=True,
        hint=Annotated[Fraction | dict[str, Fraction], BeforeValidator(_by_class)],
    ),
]


@dataclass(frozen=True, kw_only=True)
class LabelledTask(Task):
    labels: Labels = ()
    threshold: ClassThresholds
    """For the classes that `class_thresholds` leaves out. Its key sets either."""
    class_thresholds: Mapping[int, float] = field(default_factory=dict)

    def with_keys(self, values: Mapping[str, object], refusal: Refusal) -> Self:
        task = super().with_keys({name: value for name, value in values.items() if name != "threshold"}, refusal)
        given = validated({"threshold": keys_of(LabelledTask)["threshold"]}, values, refusal).get("threshold")
        if not isinstance(given, dict):
            return task if given is None else replace(task, threshold=given, class_thresholds={})
        by_class = {each: threshold for name, threshold in given.items() for each in task._class_ids(name, refusal)}
        return replace(task, class_thresholds={**task.class_thresholds, **by_class})

    def passes(self, class_ids: Array, scores: Array) -> Array:
        thresholds = np.full(scores.shape, self.threshold, scores.dtype)
        for class_id, threshold in self.class_thresholds.items():
            thresholds[class_ids == class_id] = threshold
        return np.asarray(scores >= thresholds)

    def _class_ids(self, name: str, refusal: Refusal) -> list[int]:
        """A class goes by its label, or else by its id."""
        if name in self.labels:
            return [class_id for class_id, label in enumerate(self.labels) if label == name]
        if name.isdecimal() and len(name) < 7 and int(name) < (len(self.labels) or 10**6):
            return [int(name)]
        if not self.labels:
            raise refusal("threshold must name classes by their ids, since the model has no labels")
        refuse_unknown([name], self.labels, "label", lambda message: refusal(f"threshold has an {message[:1000]}"))
        return []
