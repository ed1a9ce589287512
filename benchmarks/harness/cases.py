"""The models that are timed, and the shapes that they are timed on."""

import argparse
import itertools
import runpy
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[2]
Size = tuple[int, int]  # height, width


@dataclass(frozen=True)
class Case:
    folder: str
    fixed: Size
    heights: Sequence[int]
    widths: Sequence[int]
    ends_in_boxes: bool = False

    def inputs(self, size: Size, rng: np.random.Generator) -> dict[str, np.ndarray]:
        picture = rng.standard_normal((1, 3, *size), np.float32)
        return {"image": picture, "scale_factor": np.ones((1, 2), np.float32)} if self.ends_in_boxes else {"x": picture}

    def unseen(self, count: int, rng: np.random.Generator) -> list[Size]:
        """Up to `count` sizes in random order, none twice and none the fixed one."""
        sizes = [size for size in itertools.product(self.heights, self.widths) if size != self.fixed]
        return [sizes[index] for index in rng.permutation(len(sizes))[:count]]

    @property
    def rules(self) -> list[dict[str, Any]]:
        """How the conformance checker compares each output."""
        return [{"rule": "boxes", "counts": 1}, {"rule": "counts"}] if self.ends_in_boxes else [{"rule": "dense"}]


CASES = {
    "ppocrv4-det": Case("corpus/models/ppocrv4-det", (640, 640), range(320, 961, 32), range(320, 961, 32)),
    "ppocrv4-rec": Case("corpus/models/ppocrv4-rec", (48, 320), [48], range(64, 1281, 8)),
    "picodet-s": Case("bench/picodet-s", (320, 320), range(192, 641, 64), range(192, 641, 64), ends_in_boxes=True),
    "ppyoloe-s": Case("bench/ppyoloe-s", (640, 640), range(320, 961, 32), range(320, 961, 32), ends_in_boxes=True),
}


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared", help="holds corpus/ and bench/")
    parser.add_argument("--threads", type=int, default=2)
    return parser


def conformance(data: Path) -> dict[str, Any]:
    """The functions of the checker that comes with the corpus."""
    return runpy.run_path(str(data / "conformance.py"))
