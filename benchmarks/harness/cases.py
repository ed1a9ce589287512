"""The models that are timed, and the shapes that they are timed on."""

import argparse
import itertools
import runpy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[2]
Size = tuple[int, int]  # height, width
Feed = Callable[[Size, np.random.Generator], dict[str, np.ndarray]]
Rules = Sequence[dict[str, Any]]  # how the conformance checker compares each output

_DENSE: Rules = ({"rule": "dense"},)
_BOXES: Rules = ({"rule": "boxes", "counts": 1}, {"rule": "counts"})


def _picture(size: Size, rng: np.random.Generator, name: str = "x") -> dict[str, np.ndarray]:
    return {name: rng.standard_normal((1, 3, *size), np.float32)}


def _scene(size: Size, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return _picture(size, rng, "image") | {"scale_factor": np.ones((1, 2), np.float32)}


def _scene_with_shape(size: Size, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return _scene(size, rng) | {"im_shape": np.array([size], np.float32)}


def _tokens(size: Size, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {
        "input_ids": rng.integers(1000, 30_000, size),
        "token_type_ids": np.zeros(size, np.int64),
        "position_ids": np.arange(size[1])[None],
        "attention_mask": np.ones(size, np.int64),
    }


@dataclass(frozen=True)
class Case:
    """Without heights and widths, the model takes its fixed size alone."""

    folder: str
    fixed: Size
    heights: Sequence[int] = ()
    widths: Sequence[int] = ()
    inputs: Feed = _picture
    rules: Rules = _DENSE

    def unseen(self, count: int, rng: np.random.Generator) -> list[Size]:
        """Up to `count` sizes in random order, none twice and none the fixed one."""
        sizes = [size for size in itertools.product(self.heights, self.widths) if size != self.fixed]
        return [sizes[index] for index in rng.permutation(len(sizes))[:count]]


CASES = {
    "ppocrv4-det": Case("corpus/models/ppocrv4-det", (640, 640), range(320, 961, 32), range(320, 961, 32)),
    "ppocrv4-rec": Case("corpus/models/ppocrv4-rec", (48, 320), [48], range(64, 1281, 8)),
    "picodet-s": Case("bench/picodet-s", (320, 320), range(192, 641, 64), range(192, 641, 64), _scene, _BOXES),
    "ppyoloe-s": Case("bench/ppyoloe-s", (640, 640), range(320, 961, 32), range(320, 961, 32), _scene, _BOXES),
}
"""The small models. Their folders are in the data folder."""

_SIDES, _LINE_WIDTHS = range(320, 673, 32), range(64, 1281, 8)
FULL_SIZE_CASES = {
    case.folder: case
    for case in (
        Case("ocrv5-server-det", (640, 480), _SIDES, _SIDES),
        Case("ocrv5-server-rec", (48, 320), [48], _LINE_WIDTHS),
        Case("ocrv6-small-rec", (48, 320), [48], _LINE_WIDTHS),
        Case("uvdoc", (640, 480), _SIDES, _SIDES, partial(_picture, name="image")),
        Case("doclayout-l", (640, 640), inputs=_scene_with_shape, rules=_BOXES),
        Case("doc-ori", (224, 224)),
        Case("mobilenetv3", (224, 224)),
        Case("swin-t", (224, 224)),
        Case("deeplabv3p", (512, 512), range(256, 513, 32), range(256, 513, 32), rules=({"rule": "labels"},)),
        Case("uie-medium", (1, 256), [1], range(16, 513), _tokens, (*_DENSE, *_DENSE)),
    )
}
"""Models of the zoo, by their names there."""


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared", help="holds corpus/, bench/ and zoo/")
    parser.add_argument("--threads", type=int, default=2)
    return parser


def conformance(data: Path) -> dict[str, Any]:
    """The functions of the checker that comes with the corpus."""
    return runpy.run_path(str(data / "conformance.py"))
