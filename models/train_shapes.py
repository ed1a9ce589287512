"""Train the demo detector, and write models/shapes/ with two things to send it: request.json and sample.png.

Run it from the root of the checkout, in an environment of its own:

    pip install paddlepaddle==2.6.2 "numpy<2" setuptools pillow pyyaml
    python -m models.train_shapes
"""

import argparse
import json
from pathlib import Path

import numpy as np
import paddle
import yaml
from paddle import static
from paddle.nn import functional
from PIL import Image

from models.draw_shapes import LABELS, Shape, as_input, count_found, draw, paint

STRIDE = 8  # pixels between the cells of the last feature map
REACH = 32  # pixels that one unit of a predicted offset stands for
THRESHOLD = 0.5
BATCH_PIXELS = 12 * 128 * 128
TRAINING_SIZES = [(48, 64), (61, 51), (64, 64), (96, 96), (110, 83), (128, 128), (139, 157), (192, 192)]
OUTPUTS = ["boxes", "counts"]


def convolve(x: static.Variable, channels: int, stride: int = 1, dilation: int = 1) -> static.Variable:
    x = static.nn.conv2d(x, channels, 3, stride, padding=dilation, dilation=dilation, bias_attr=False)
    return static.nn.batch_norm(x)


def network(image: static.Variable) -> tuple[static.Variable, static.Variable]:
    """For each cell, a logit for each class and the offsets from the cell to the corners of its shape's box."""
    x = image
    for channels in (16, 32, 48):
        x = functional.relu(convolve(x, channels, stride=2))
    # Dilation sees the largest shape without a feature pyramid, whose levels would only fit some picture sizes.
    for dilation in (1, 2, 4, 2, 1):
        x = functional.relu(x + convolve(x, 48, dilation=dilation))
    rare = paddle.ParamAttr(initializer=paddle.nn.initializer.Constant(-4))
    logits = static.nn.conv2d(functional.dropout(x, 0.1), len(LABELS), 1, bias_attr=rare)
    small = paddle.ParamAttr(initializer=paddle.nn.initializer.Normal(std=0.01))
    return logits, static.nn.conv2d(x, 4, 1, param_attr=small) * REACH


def add_detections(logits: static.Variable, offsets: static.Variable) -> None:
    """End the program in `boxes` and `counts`, as PaddleDetection's exports end."""
    size = paddle.shape(offsets)
    y, x = paddle.meshgrid([paddle.arange(size[axis], dtype="int32").astype("float32") * STRIDE for axis in (2, 3)])
    corners = (offsets + paddle.stack([x, y, x, y])).reshape([0, 4, -1]).transpose([0, 2, 1])
    scores = functional.sigmoid(logits).reshape([0, len(LABELS), -1])
    block = static.default_main_program().global_block()
    block.append_op(
        type="multiclass_nms3",
        inputs={"BBoxes": corners, "Scores": scores},
        outputs={
            "Out": block.create_var(name="boxes", dtype="float32"),
            "NmsRoisNum": block.create_var(name="counts", dtype="int32"),
            "Index": block.create_var(name="kept_cells", dtype="int32"),
        },
        attrs={
            "background_label": -1,
            "score_threshold": THRESHOLD,
            "nms_top_k": 1000,
            "nms_threshold": 0.3,
            "nms_eta": 1.0,
            "keep_top_k": 100,
            "normalized": False,
        },
    )


def add_loss(logits: static.Variable, offsets: static.Variable) -> static.Variable:
    wanted_scores = static.data("label_scores", [-1, len(LABELS), -1, -1])
    wanted_offsets = static.data("label_offsets", [-1, 4, -1, -1])
    weights = static.data("label_weights", [-1, 1, -1, -1])
    class_loss = functional.binary_cross_entropy_with_logits(logits, wanted_scores, reduction="sum")
    box_loss = ((offsets - wanted_offsets).abs() * weights).sum()
    return (class_loss + 2 * box_loss) / (wanted_scores.sum() + 1)


def labels(shapes: list[Shape], height: int, width: int) -> dict[str, np.ndarray]:
    """What `network` should say of one picture. The score is 1 around a shape's middle and falls off from there."""
    y, x = np.mgrid[:height:STRIDE, :width:STRIDE]
    scores, offsets, weights = (np.zeros((depth, *x.shape), np.float32) for depth in (len(LABELS), 4, 1))
    for class_id, box in shapes:
        x1, y1, x2, y2 = box
        side = max(x2 - x1, y2 - y1)
        distance = np.hypot(x - (x1 + x2) / 2, y - (y1 + y2) / 2)
        score = (2 - distance / max(0.15 * side, 0.7 * STRIDE)).clip(0, 1)
        own = score > scores.max(0)
        scores[:, own] = 0
        scores[class_id, own] = score[own]
        offsets[:, own] = np.reshape(box, (4, 1)) - np.stack([x, y, x, y])[:, own]
        weights[:, own] = score[own] / side
    return {"label_scores": scores, "label_offsets": offsets, "label_weights": weights}


def training_batch(rng: np.random.Generator) -> dict[str, np.ndarray]:
    height, width = TRAINING_SIZES[rng.integers(len(TRAINING_SIZES))]
    drawn = [draw(rng, height, width) for _ in range(min(24, BATCH_PIXELS // (height * width)))]
    wanted = [labels(shapes, height, width) for _, shapes in drawn]
    batch = {name: np.stack([each[name] for each in wanted]) for name in wanted[0]}
    return {"image": as_input(picture for picture, _ in drawn), **batch}


def report_accuracy(executor: static.Executor, program: static.Program, rng: np.random.Generator) -> None:
    for low, high in ((32, 64), (64, 256), (256, 800)):
        found = drawn = detected = 0
        for _ in range(300):
            picture, shapes = draw(rng, *rng.integers(low, high + 1, 2).tolist())
            rows, counts = executor.run(program, {"image": as_input([picture])}, OUTPUTS)
            found += count_found(shapes, rows[: counts[0]])
            drawn += len(shapes)
            detected += counts[0]
        print(f"sides {low} to {high}: {drawn} shapes, precision {found / detected:.3f}, recall {found / drawn:.3f}")


def save(program: static.Program, folder: Path) -> None:
    for op in program.global_block().ops:
        op.desc.remove_attr("op_callstack")  # it holds paths of the machine that trained
    static.save(program, str(folder / "model"))
    (folder / "model.pdopt").unlink()  # the optimizer's state: twice the size of the weights, and only for resuming
    (folder / "oarlock.yaml").write_text(yaml.safe_dump({"outputs": OUTPUTS}, default_flow_style=None))
    processing = {
        "mode": "paddle",
        "draw_threshold": THRESHOLD,
        "metric": "COCO",
        "use_dynamic_shape": True,
        "arch": "FCOS",
        "min_subgraph_size": 3,
        "Preprocess": [
            {"type": "NormalizeImage", "is_scale": True, "norm_type": "none", "mean": [0.0] * 3, "std": [1.0] * 3},
            {"type": "Permute"},
        ],
        "label_list": list(LABELS),
    }
    (folder / "infer_cfg.yml").write_text(yaml.safe_dump(processing, sort_keys=False))


def save_request(path: Path) -> None:
    """A red circle and a blue triangle, in colours that take one digit to write."""
    picture = Image.new("RGB", (64, 48), "white")
    paint(picture, "circle", (4, 6), 24, (204, 51, 51))
    paint(picture, "triangle", (30, 14), 32, (51, 102, 204))
    image = as_input([picture])
    data = image.astype(float).round(1).ravel().tolist()
    request = {"inputs": [{"name": "image", "shape": image.shape, "datatype": "FP32", "data": data}]}
    path.write_text(json.dumps(request, separators=(",", ":")) + "\n")


def save_sample(path: Path) -> None:
    picture = Image.new("RGB", (320, 200), (244, 241, 234))
    paint(picture, "circle", (24, 28), 84, (214, 69, 65), oversample=3)
    paint(picture, "square", (116, 92), 96, (46, 134, 96), degrees=20, oversample=3)
    paint(picture, "triangle", (204, 20), 104, (52, 101, 190), oversample=3)
    picture.save(path, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=2400)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent)
    args = parser.parse_args()

    paddle.enable_static()
    paddle.seed(0)
    rng = np.random.default_rng(0)
    program = static.default_main_program()
    logits, offsets = network(static.data("image", [-1, 3, -1, -1]))
    add_detections(logits, offsets)
    test_program = program.clone(for_test=True)
    loss = add_loss(logits, offsets)
    rate = paddle.optimizer.lr.OneCycleLR(8e-3, args.steps, phase_pct=0.1, end_learning_rate=1e-5)
    paddle.optimizer.AdamW(rate, beta2=0.99, weight_decay=0.05).minimize(loss)

    executor = static.Executor(paddle.CPUPlace())
    executor.run(static.default_startup_program())
    losses = []
    for step in range(1, args.steps + 1):
        losses += executor.run(program, training_batch(rng), [loss])
        rate.step()
        if step % 100 == 0:
            print(f"step {step}: loss {np.mean(losses[-100:]):.3f}", flush=True)

    save(program, args.output / "shapes")
    save_request(args.output / "request.json")
    save_sample(args.output / "sample.png")
    report_accuracy(executor, test_program, rng)


if __name__ == "__main__":
    main()
