"""Networks whose model is a Python function, for testing the processing around a model."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from oarlock.formats.config import read_config
from oarlock_service.images.network import Network
from oarlock_service.images.recipes import read_recipe
from oarlock_service.images.tasks import TASKS
from oarlock_service.trace import Trace


class Input(NamedTuple):
    name: str
    shape: tuple[int, ...] = (-1, 2)
    dtype: np.dtype = np.dtype("float32")


IMAGE = Input("image", (-1, 3, -1, -1))
WITH_SIZES = (Input("im_shape"), IMAGE, Input("scale_factor"))


def recipe_of(folder, files, inputs=(IMAGE,)):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_recipe(folder, read_config(folder), inputs)


def network_of(folder, files, model, inputs=(IMAGE,)):
    """`files` are written to `folder`; `model` maps the feeds to a list of outputs."""
    return Network(
        recipe_of(folder, files, inputs), inputs, lambda feeds: dict(enumerate(model(feeds))), nullcontext, Trace()
    )


def results_of(network, pixels, threshold=None):
    return TASKS[network.recipe.task](network, pixels, network.recipe.threshold if threshold is None else threshold)
