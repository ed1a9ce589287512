"""Side-car files and pictures on which Oarlock must agree with Paddle's toolkits. record.py and the test share them.

A made-up case has a stand-in for its network, so that every step and option is compared without a model. A corpus case
runs a real model with the side-car file that came with it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import yaml

HERE = Path(__file__).parent
RECORDED = HERE / "recorded.json"
CORPUS = HERE.parents[3] / "shared" / "corpus"
SAMPLES = 48


@dataclass(frozen=True)
class Case:
    toolkit: str
    file_name: str
    pictures: tuple[str, ...]
    made_up: dict | None = None
    network: Callable | None = None
    model: str | None = None
    threshold: float | None = None

    def sidecar(self):
        if self.model:
            return (CORPUS / "models" / self.model / self.file_name).read_text("utf-8")
        return yaml.safe_dump(self.made_up)


def picture(name):
    """RGB pixels: a file of the corpus, the page beside this script, or `kind-WIDTHxHEIGHT`."""
    if name.endswith(".png"):
        path = HERE / name if (HERE / name).exists() else CORPUS / "pictures" / name
        return cv2.imread(str(path))[..., ::-1].copy()
    kind, size = name.split("-")
    width, height = map(int, size.split("x"))
    y, x = np.mgrid[:height, :width]
    if kind == "waves":
        waves = np.stack([np.sin(x / 3 + y / 11), np.sin(x / 17 - y / 4), np.cos(x * y / 900)], axis=-1)
        return (waves * 120 + 128).astype(np.uint8)
    x, y = x / width, y / height
    ink = (abs(x - 0.45) < 0.4) & (abs(y - 0.1) < 0.025)
    ink |= (abs(x - 0.3) < 0.2) & (abs(y - 0.3 - 0.15 * x) < 0.03)
    ink |= (abs(x - 0.9) < 0.02) & (abs(y - 0.5) < 0.2)
    ink |= (abs(np.hypot(x - 0.4, y - 0.5) - 0.3) < 0.02) & (y > 0.7)
    ink |= (x > 0.6) & (y > 0.95)
    ink |= (abs(x - 0.7) < 0.001) & (abs(y - 0.4) < 0.05)
    return np.where(ink[..., None], (10, 20, 30), (250, 240, 230)).astype(np.uint8)


def summary(tensor):
    """Enough of a tensor to tell any other processing from it, and small enough to keep."""
    places = np.random.RandomState(0).randint(tensor.size, size=SAMPLES) if tensor.size > SAMPLES else slice(None)
    values = [*tensor.ravel()[places].tolist(), tensor.mean(dtype=np.float64), tensor.std(dtype=np.float64)]
    return {"shape": list(tensor.shape), "values": [round(float(value), 4) for value in values]}


def boxes(feeds):
    rows = np.array(
        [[1, 0.9, 5, 8, 40, 44], [0, 0.7, -9, 20, 30, 900], [2, 0.3, 1, 1, 9, 9], [-1, 0.8, 0, 0, 5, 5]], np.float32
    )
    rows[:, 2:] /= np.tile(feeds["scale_factor"][0, ::-1], 2)
    return [rows, np.array([len(rows)], np.int32)]


def darkness(feeds):
    return [1 / (1 + np.exp(2 * feeds["image"].mean(axis=1, keepdims=True)))]


def characters(feeds):
    scores = np.random.RandomState(1).rand(1, feeds["image"].shape[3] // 8, 6).astype(np.float32) ** 4
    scores[:, [0, -1], 1] = 2  # no space at either end
    return [scores / scores.sum(axis=2, keepdims=True)]


def classes(feeds):
    return [np.array([[0.1, 0.05, 0.6, 0.25]], np.float32)]


def strongest_channel(feeds):
    return [feeds["image"].argmax(axis=1).astype(np.int32)]


PHOTOS = ("waves-301x173", "waves-90x411")
PAGES = ("bars-1301x707", "bars-333x420")
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
NORMALISE = {"type": "NormalizeImage", "is_scale": True, **IMAGENET}
PERMUTE = {"type": "Permute"}


def resize(height, width, **fields):
    return {"type": "Resize", "target_size": [height, width], **fields}


def detector(toolkit, *steps, arch="YOLO"):
    file = {"arch": arch, "draw_threshold": 0.5, "Preprocess": list(steps), "label_list": ["a", "b", "c"]}
    if toolkit == "paddlex":
        return Case(toolkit, "inference.yml", PHOTOS, {"Global": {"model_name": "DETR-R50"}, **file}, boxes)
    return Case(toolkit, "infer_cfg.yml", PHOTOS, file, boxes)


def paddlex(model_name, ops, post, pictures, network):
    file = {"Global": {"model_name": model_name}, "PreProcess": {"transform_ops": ops}, "PostProcess": post}
    return Case("paddlex", "inference.yml", pictures, file, network)


def text_detector(sizing, model_name="PP-OCRv5_mobile_det", **post):
    ops = [
        {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}},
        {"DetResizeForTest": sizing},
        {"NormalizeImage": {"scale": "1./255.", "order": "hwc", **IMAGENET}},
        {"ToCHWImage": None},
    ]
    return paddlex(model_name, ops, {"name": "DBPostProcess", **post}, PAGES, darkness)


def recognizer(shape):
    ops = [{"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}, {"RecResizeImg": {"image_shape": shape}}]
    lines = ("waves-100x31", "waves-701x37", "waves-9x60")
    post = {"name": "CTCLabelDecode", "character_dict": ["1", "no", "\u3000", "="]}
    return paddlex("PP-OCRv5_mobile_rec", ops, post, lines, characters)


def classifier(*sizing):
    ops = [*sizing, {"NormalizeImage": {"scale": 1 / 255, "order": "", **IMAGENET}}, {"ToCHWImage": None}]
    return paddlex("ResNet50", ops, {"Topk": {"topk": 3, "label_list": list("abcd")}}, PHOTOS, classes)


def segmenter(toolkit, *steps):
    file = {"Deploy": {"transforms": list(steps)}}
    if toolkit == "paddlex":
        return Case(
            toolkit, "inference.yml", PHOTOS, {"Global": {"model_name": "PP-LiteSeg-T"}, **file}, strongest_channel
        )
    return Case(toolkit, "deploy.yaml", PHOTOS, file, strongest_channel)


def corpus_detector(model):
    return Case("paddledetection", "infer_cfg.yml", ("astronaut.png", "text.png"), model=model, threshold=0.05)


DETECTION_STEPS = {
    **{f"interp-{n}": [resize(96, 128, keep_ratio=False, interp=n), NORMALISE, PERMUTE] for n in range(5)},
    "keep-ratio": [
        resize(100, 167, keep_ratio=True, interp=1),
        NORMALISE,
        PERMUTE,
        {"type": "PadStride", "stride": 32},
    ],
    "norm-none": [resize(64, 64, keep_ratio=False, interp=2), {**NORMALISE, "norm_type": "none"}, PERMUTE],
    "unscaled": [
        resize(64, 64, keep_ratio=False, interp=1),
        {**NORMALISE, "is_scale": False, "std": [57.0] * 3},
        PERMUTE,
    ],
    "pad": [
        resize(96, 96, keep_ratio=True, interp=1),
        {"type": "Pad", "size": [96, 96], "fill_value": [114.0] * 3},
        PERMUTE,
    ],
}
CENTRED = {"type": "WarpAffine", "keep_res": True, "input_h": 512, "input_w": 512}
SEGMENTATION_NORMALISE = {"type": "Normalize", **IMAGENET}

CASES = {
    **{
        f"{toolkit}-{name}": detector(toolkit, *steps)
        for toolkit in ("paddledetection", "paddlex")
        for name, steps in DETECTION_STEPS.items()
    },
    "paddlex-defaults": detector("paddlex", resize(96, 128), {"type": "NormalizeImage"}, PERMUTE),
    "letterbox": detector(
        "paddledetection", {"type": "LetterBoxResize", "target_size": [96, 160]}, PERMUTE, arch="FairMOT"
    ),
    "warp": detector("paddledetection", CENTRED, NORMALISE, PERMUTE, arch="CenterNet"),
    "text-limit": text_detector({"resize_long": 960}, unclip_ratio=1.5),
    "text-defaults": text_detector(None),
    "text-fixed": text_detector({"image_shape": [320, 480]}, score_mode="slow", use_dilation=True),
    "text-proportional": text_detector({"image_shape": [320, 480], "keep_ratio": True}, thresh=0.2, box_thresh=0.3),
    "text-curved": text_detector({"resize_long": 736}, "PP-OCRv4_mobile_seal_det", box_type="poly", unclip_ratio=0.5),
    "line-48": recognizer([3, 48, 320]),
    "line-32": recognizer([3, 32, 100]),
    "classes-centre": classifier({"ResizeImage": {"resize_short": 64}}, {"CropImage": {"size": 56}}),
    "classes-stretched": classifier({"ResizeImage": {"size": [160, 80]}}),
    "classes-pillow": classifier({"ResizeImage": {"size": 48, "backend": "pil", "interpolation": "bicubic"}}),
    "paddlex-segments": segmenter("paddlex", {"type": "Resize", "target_size": [200, 100]}, {"type": "Normalize"}),
    "paddlex-segments-unresized": segmenter("paddlex", SEGMENTATION_NORMALISE),
    **{
        f"paddleseg-{step['type']}": segmenter("paddleseg", step, SEGMENTATION_NORMALISE)
        for step in (
            {"type": "Resize", "target_size": [128, 72]},
            {"type": "ResizeByLong", "long_size": 200},
            {"type": "ResizeByShort", "short_size": 64},
            {"type": "LimitLong", "max_long": 400, "min_long": 350},
            {"type": "Padding", "target_size": [320, 416]},
        )
    },
    **{name: corpus_detector(name) for name in ("picodet", "ppyoloe", "yolov3", "ssd", "faster-rcnn-fpn", "rtdetr")},
    "ppocrv5-det": Case("paddlex", "inference.yml", ("page.png", "text.png"), model="ppocrv5-det"),
    "ppocrv5-rec": Case("paddlex", "inference.yml", ("line.png",), model="ppocrv5-rec"),
    "humanseg": Case("paddleseg", "deploy.yaml", ("astronaut.png",), model="humanseg-v2-lite"),
}
