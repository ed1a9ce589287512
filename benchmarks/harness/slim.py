"""Quantises a model with PaddleSlim's defaults, and records Paddle's answers. It runs in PaddleSlim's environment.

    python slim.py FLOAT_MODEL SAMPLES TARGET linear|fake

SAMPLES holds .npz files of inputs, which also calibrate it. TARGET gets the model and, for each sample, Paddle's
answers without its optimisation passes: to the inputs, and to the inputs moved by a few units in the last place.
"""

import sys
from pathlib import Path

import numpy as np
import paddle
from paddleslim.quant import quant_post_static


def main(source: str, samples: str, target: str, form: str) -> None:
    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    feeds = {path.name: dict(np.load(path)) for path in sorted(Path(samples).glob("*.npz"))}
    graph, weights = (next(Path(source).glob(pattern)).name for pattern in ("*.pdmodel", "*.pdiparams"))
    quant_post_static(
        executor,
        source,
        target,
        data_loader=lambda: (yield from feeds.values()),
        model_filename=graph,
        params_filename=weights,
        onnx_format=form == "linear",
    )
    with paddle.static.scope_guard(paddle.static.Scope()):
        program, _, fetches = paddle.static.load_inference_model(f"{target}/model", executor)
        for name, feed in feeds.items():
            nudged = {key: array * np.float32(1 + 1e-6) if array.ndim == 4 else array for key, array in feed.items()}
            for kind, inputs in (("answers", feed), ("nudged", nudged)):
                np.savez(f"{target}/{kind}-{name}", *executor.run(program, feed=inputs, fetch_list=fetches))


if __name__ == "__main__":
    main(*sys.argv[1:])
