"""The demo detector's precision and recall through the picture route, on freshly drawn pictures of many sizes.

.venv/bin/python -m benchmarks.pictures.demo_accuracy [--pictures 100] [--seed 2027]
"""

import argparse
from collections import Counter

import numpy as np

from models.draw_shapes import count_found, draw
from tests.pictures.pages import saved
from tests.support.server import Server

SIDES = ((32, 160), (160, 640), (640, 1600))
FORMATS = {"PNG": {"compress_level": 1}, "JPEG": {"quality": 85}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pictures", type=int, default=100, help="for each range of sizes")
    parser.add_argument("--seed", type=int, default=2027)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    print("| sides | shapes |", *(f"{name} precision | {name} recall |" for name in FORMATS))
    print("|---|--:|" + "--:|--:|" * len(FORMATS))
    with Server() as server:
        for low, high in SIDES:
            drawn, detected, found = 0, Counter(), Counter()
            for _ in range(args.pictures):
                picture, shapes = draw(rng, *rng.integers(low, high + 1, 2).tolist())
                drawn += len(shapes)
                for name, options in FORMATS.items():
                    reply = server.http.post("/v1/models/shapes/image", content=saved(picture, name, **options))
                    results = reply.raise_for_status().json()["results"]
                    detected[name] += len(results)
                    found[name] += count_found(shapes, [[r["class_id"], r["score"], *r["box"]] for r in results])
            cells = (f"{found[name] / detected[name]:.3f} | {found[name] / drawn:.3f} |" for name in FORMATS)
            print(f"| {low} to {high} | {drawn} |", *cells, flush=True)


if __name__ == "__main__":
    main()
