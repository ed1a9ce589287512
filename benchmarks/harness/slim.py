"""Quantises a model with PaddleSlim's defaults, and records Paddle's answers. It runs in PaddleSlim's environment.

    python slim.py FLOAT_MODEL FOLDER linear|fake

FOLDER has calibration-N.npz and inputs-N.npz. It gets the model, and Paddle's answers without its optimisation passes:
to the inputs, and to the inputs moved by a few units in the last place. A detector's answers are the boxes and scores
that go into its NMS, which can be compared one by one.
"""

import sys
from pathlib import Path

import numpy as np
import paddle
from paddleslim.quant import quant_post_static


def save_scales_as_vectors(program: paddle.static.Program, executor: paddle.static.Executor, folder: Path) -> None:
    """PaddleSlim declares an observer's scale as a vector of one and saves a scalar, which OpenVINO refuses."""
    parameters = list(filter(paddle.static.io.is_persistable, program.list_vars()))
    for parameter in parameters:
        tensor = paddle.static.global_scope().find_var(parameter.name).get_tensor()
        if parameter.shape == (1,):
            tensor.set(np.array(tensor).reshape(1), paddle.CPUPlace())
    paddle.static.save_vars(executor, str(folder), vars=parameters, filename="model.pdiparams")


def main(source: Path, folder: Path, form: str) -> None:
    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    calibration = [dict(np.load(path)) for path in sorted(folder.glob("calibration-*.npz"))]
    graph, weights = (next(source.glob(pattern)).name for pattern in ("*.pdmodel", "*.pdiparams"))
    if not (folder / "model.pdiparams").exists():
        quant_post_static(
            executor,
            str(source),
            str(folder),
            data_loader=paddle.io.DataLoader(calibration, batch_size=None),
            model_filename=graph,
            params_filename=weights,
            onnx_format=form == "linear",
        )
    with paddle.static.scope_guard(paddle.static.Scope()):
        program, _, fetches = paddle.static.load_inference_model(str(folder / "model"), executor)
        save_scales_as_vectors(program, executor, folder)
        before_nms = [name for op in program.global_block().ops if "nms" in op.type for name in op.input_arg_names]
        names = before_nms or [variable.name for variable in fetches]
        for index in range(len(list(folder.glob("inputs-*.npz")))):
            feed = dict(np.load(folder / f"inputs-{index}.npz"))
            nudged = {key: array * np.float32(1 + 1e-6) if array.ndim == 4 else array for key, array in feed.items()}
            for kind, inputs in (("nudged", nudged), ("answers", feed)):
                outputs = executor.run(program, feed=inputs, fetch_list=names)
                np.savez(folder / f"{kind}-{index}.npz", **dict(zip(names, outputs, strict=True)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
