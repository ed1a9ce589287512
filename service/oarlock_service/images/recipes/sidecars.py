"""The side-car files of PaddleDetection, PaddleX (PaddleOCR 3, PaddleClas) and PaddleSeg, each in its own dialect."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from oarlock.errors import ModelError
from oarlock.formats.config import MAX_SIDE
from oarlock.formats.settings import Section
from oarlock_service.images.recipes import steps
from oarlock_service.images.recipes.recipe import DEFAULTS, IMAGENET_MEAN, IMAGENET_STD, Recipe
from oarlock_service.images.recipes.steps import Crop, Interpolation, Pad, Resize, Step, Warp, exactly, whole, within

SIDECAR_FILES = ("infer_cfg.yml", "inference.yml", "deploy.yaml")
_LONGEST_SIDE = 4000  # where the file sets no limit on enlarging
_UNNORMALISED = (1 / 255,)  # a standard deviation that leaves pixels from 0 to 255
_INTERPOLATIONS = {
    **{name: member for member in Interpolation for name in (member.name.lower(), str(member.value))},
    "bilinear": Interpolation.LINEAR,
    "bicubic": Interpolation.CUBIC,
    "box": Interpolation.AREA,
    "lanczos": Interpolation.LANCZOS4,
}

Reader = Callable[[Recipe, Section], Recipe]


def task_of(file: Section) -> str | None:
    """Told by the keys, since all three dialects may be saved as inference.yml."""
    if "Preprocess" in file:
        return "detection"
    if "Deploy" in file:
        return "segmentation"
    post = file.section("PostProcess")
    if "Topk" in post or "MultiLabelThreshOutput" in post:
        return "classification"
    return {"DBPostProcess": "text-detection", "CTCLabelDecode": "text-recognition"}.get(post.text("name"))


def read_sidecar(file: Section, name: str) -> Recipe:
    task = task_of(file)
    if task is None:
        post = file.section("PostProcess")
        found = post.text("name") or ", ".join(post.values)
        raise ModelError(f"{file.place}: " + (f"unknown post-processing {found!r}" if found else "describes no task"))
    recipe = replace(DEFAULTS[task], steps=())
    if task != "text-recognition":  # whose one step both resizes and normalises
        recipe = replace(recipe, mean=(0,), std=_UNNORMALISED)
    if task == "detection":
        return _detection(recipe, file, paddlex=name == "inference.yml")
    if task == "segmentation":
        return _segmentation(recipe, file)
    return _paddlex(recipe, file)


def _follow(recipe: Recipe, listed: Iterable[tuple[str, Section]], readers: Mapping[str, Reader]) -> Recipe:
    for name, fields in listed:
        if name not in readers:
            raise ModelError(f"{fields.place}: unknown processing step {name!r}")
        recipe = readers[name](recipe, fields)
    return recipe


def _typed(entries: list[Section]) -> list[tuple[str, Section]]:
    return [(entry.text("type"), entry) for entry in entries]


def _ignore(recipe: Recipe, _: Section) -> Recipe:
    return recipe


def _add(recipe: Recipe, *added: Step) -> Recipe:
    if recipe.std is _UNNORMALISED:
        return replace(recipe, steps=recipe.steps + added)
    return replace(recipe, final_steps=recipe.final_steps + added)


def _per_channel(fields: Section, key: str, default: tuple[float, ...], low: float = -math.inf) -> tuple[float, ...]:
    numbers = fields.numbers(key, low) or default
    return numbers if len(numbers) in (1, 3) else fields.refuse(key, "one number, or three")


def _normalise(
    recipe: Recipe,
    fields: Section,
    scale: float = 1 / 255,
    mean: tuple[float, ...] = IMAGENET_MEAN,
    std: tuple[float, ...] = IMAGENET_STD,
) -> Recipe:
    if recipe.std is not _UNNORMALISED:
        raise ModelError(f"{fields.place}: the picture is normalised twice")
    return replace(
        recipe,
        mean=tuple(value / (255 * scale) for value in _per_channel(fields, "mean", mean)),
        std=tuple(value / (255 * scale) for value in _per_channel(fields, "std", std, low=1e-6)),
    )


def _pair(fields: Section, key: str) -> tuple[int, int]:
    """Two sides, in the file's order. One number stands for both, and three start with the channels."""
    sides = fields.numbers(key, 1, MAX_SIDE)[-2:]
    return (int(sides[0]), int(sides[-1])) if sides else fields.refuse(key, "a size")


def _side(fields: Section, key: str, default: int = 0) -> int:
    return fields.integer(key, default, high=MAX_SIDE) or fields.refuse(key, "a size")


def _interpolation(fields: Section, key: str, default: str = "linear") -> Interpolation:
    return _INTERPOLATIONS[fields.choice(key, _INTERPOLATIONS, default)]


# PaddleDetection. PaddleX reads the same keys, with other defaults.


def _detection(recipe: Recipe, file: Section, paddlex: bool) -> Recipe:
    readers: dict[str, Reader] = {
        "Resize": partial(_detection_resize, paddlex=paddlex),
        "NormalizeImage": partial(_detection_normalise, paddlex=paddlex),
        "Pad": partial(_detection_pad, fill=127.5 if paddlex else 114),
        "PadStride": partial(_pad_stride, default=32 if paddlex else 0),
        "LetterBoxResize": _letterbox,
        "WarpAffine": partial(_warp, keep_res=paddlex),
        "Permute": _ignore,
    }
    return replace(
        _follow(recipe, _typed(file.sections("Preprocess")), readers),
        labels=file.texts("label_list"),
        threshold=file.number("draw_threshold", recipe.threshold, 0, 1),
        removes_margins=file.text("arch") in ("CenterNet", "FairMOT"),
    )


def _detection_resize(recipe: Recipe, fields: Section, paddlex: bool) -> Recipe:
    height, width = _pair(fields, "target_size")
    interpolation = _interpolation(fields, "interp", "cubic" if paddlex else "linear")
    max_short, max_long = sorted((height, width))

    def scale(short: int, long: int) -> float:
        return max_long / long if round(max_short / short * long) > max_long else max_short / short

    if not fields.flag("keep_ratio", not paddlex):
        return _add(recipe, Resize(exactly(width, height), interpolation))
    return _add(recipe, Resize(whole(within(max_short, max_long)) if paddlex else steps.scaled(scale), interpolation))


def _detection_normalise(recipe: Recipe, fields: Section, paddlex: bool) -> Recipe:
    scale = 1 / 255 if fields.flag("is_scale", True) else 1
    if paddlex or fields.choice("norm_type", ("mean_std", "none"), "mean_std") == "mean_std":
        return _normalise(recipe, fields, scale)
    return _normalise(recipe, replace(fields, values={}), scale, mean=(0,), std=(1,))


def _detection_pad(recipe: Recipe, fields: Section, fill: float) -> Recipe:
    if fields.text("pad_mode", "0") != "0":
        fields.refuse("pad_mode", "0")
    if "size" in fields:
        rule: steps.Rule = exactly(*_pair(fields, "size")[::-1])
    else:
        rule = steps.multiple_of(_side(fields, "size_divisor", 32))
    return _add(recipe, Pad(rule, _per_channel(fields, "fill_value", (fill,))))


def _pad_stride(recipe: Recipe, fields: Section, default: int) -> Recipe:
    stride = fields.integer("stride", default, low=-MAX_SIDE, high=MAX_SIDE)
    return _add(recipe, Pad(steps.multiple_of(stride))) if stride > 0 else recipe


def _letterbox(recipe: Recipe, fields: Section) -> Recipe:
    height, width = _pair(fields, "target_size")

    def fitted(old_width: int, old_height: int) -> tuple[float, float]:
        scale = min(width / old_width, height / old_height)
        return old_width * scale, old_height * scale

    # PaddleDetection asks for 127.5, which becomes 128 in a picture of bytes.
    return _add(recipe, Resize(whole(fitted), Interpolation.AREA), Pad(exactly(width, height), (128,), centred=True))


def _warp(recipe: Recipe, fields: Section, keep_res: bool) -> Recipe:
    if fields.flag("keep_res", keep_res):
        mask = _side(fields, "pad", 31)
        warp = Warp(lambda width, height: ((width | mask) + 1, (height | mask) + 1), scaled=False)
    else:
        warp = Warp(exactly(_side(fields, "input_w", 512), _side(fields, "input_h", 512)), scaled=True)
    return replace(_add(recipe, warp), channels="bgr")


# PaddleX: text and classification


def _paddlex(recipe: Recipe, file: Section) -> Recipe:
    readers: dict[str, Reader] = {
        "DecodeImage": _decode,
        "DetResizeForTest": partial(_text_resize, model_name=file.section("Global").text("model_name")),
        "RecResizeImg": _line_resize,
        "ResizeImage": _class_resize,
        "CropImage": lambda recipe, fields: _add(recipe, Crop(exactly(*_pair(fields, "size")))),
        "NormalizeImage": lambda recipe, fields: _normalise(recipe, fields, fields.number("scale", 1 / 255, 1e-6, 255)),
        **dict.fromkeys(("ToCHWImage", "DetLabelEncode", "MultiLabelEncode", "CTCLabelEncode", "KeepKeys"), _ignore),
    }
    entries = file.section("PreProcess").sections("transform_ops")
    listed = [(name, entry.section(name)) for entry in entries for name in entry.values]
    recipe = _follow(replace(recipe, channels="rgb"), listed, readers)
    post = file.section("PostProcess")
    if recipe.task == "text-recognition":
        return replace(recipe, labels=post.texts("character_dict"))
    if recipe.task == "text-detection":
        return replace(
            recipe,
            pixel_threshold=post.number("thresh", recipe.pixel_threshold, 0, 1),
            threshold=post.number("box_thresh", recipe.threshold, 0, 1),
            unclip_ratio=post.number("unclip_ratio", 2, 0, 10),
            max_candidates=post.integer("max_candidates", recipe.max_candidates),
            dilate=post.flag("use_dilation", False),
            score_by_outline=post.choice("score_mode", ("fast", "slow")) == "slow",
            curved=post.choice("box_type", ("quad", "poly")) == "poly",
        )
    if "Topk" in post:
        top = post.section("Topk")
        return replace(recipe, labels=top.texts("label_list"), top_k=top.integer("topk", recipe.top_k))
    many = post.section("MultiLabelThreshOutput")
    return replace(recipe, labels=many.texts("label_list"), top_k=0, threshold=many.number("threshold", 0.5, 0, 1))


def _decode(recipe: Recipe, fields: Section) -> Recipe:
    return replace(recipe, channels=fields.choice("img_mode", ("rgb", "bgr"), "rgb"))


def _text_resize(recipe: Recipe, fields: Section, model_name: str) -> Recipe:
    if "image_shape" in fields:
        height, width = _pair(fields, "image_shape")

        def proportional(old_width: int, old_height: int) -> tuple[int, int]:
            return math.ceil(min(old_width * height / old_height, _LONGEST_SIDE) / 32) * 32, height

        rule = proportional if fields.flag("keep_ratio", False) else exactly(width, height)
        return replace(_add(recipe, Resize(rule)), max_side=0)
    if "limit_side_len" in fields:
        side, kind = _side(fields, "limit_side_len"), fields.choice("limit_type", ("min", "max", "resize_long"), "min")
    elif not model_name or re.fullmatch(r"PP-OCRv\d+_[a-z]+_det", model_name):
        side, kind = _side(fields, "resize_long", 960), "max"  # PaddleX takes it as a limit, not as a target
    else:
        side, kind = _side(fields, "resize_long", 736), "min"
    return replace(recipe, min_side=0 if kind == "max" else side, max_side=_LONGEST_SIDE if kind == "min" else side)


def _line_resize(recipe: Recipe, fields: Section) -> Recipe:
    height, width = _pair(fields, "image_shape") if "image_shape" in fields else (recipe.line_height, recipe.line_width)
    return replace(recipe, line_height=height, line_width=width)


def _class_resize(recipe: Recipe, fields: Section) -> Recipe:
    interpolation = _interpolation(fields, "interpolation")
    antialias = fields.choice("backend", ("cv2", "pil")) == "pil"
    if "resize_short" in fields:
        return _add(recipe, *steps.short_side(_side(fields, "resize_short"), interpolation, antialias))
    return _add(recipe, Resize(exactly(*_pair(fields, "size")), interpolation, antialias))


# PaddleSeg


def _segmentation(recipe: Recipe, file: Section) -> Recipe:
    readers: dict[str, Reader] = {
        "Normalize": partial(_normalise, mean=(0.5,), std=(0.5,)),
        "Resize": partial(_segmentation_resize, paddlex="Global" in file),
        "ResizeByLong": lambda recipe, fields: _keep_ratio(recipe, within(math.inf, _side(fields, "long_size"))),
        "ResizeByShort": lambda recipe, fields: _keep_ratio(
            recipe, within(_side(fields, "short_size"), min(fields.number("max_size", math.inf, 1), _LONGEST_SIDE))
        ),
        "LimitLong": lambda recipe, fields: _keep_ratio(
            recipe, steps.long_side_between(_side(fields, "min_long", 1), _side(fields, "max_long", MAX_SIDE))
        ),
        "Padding": lambda recipe, fields: _add(
            recipe, Pad(exactly(*_pair(fields, "target_size")), _per_channel(fields, "im_padding_value", (127.5,)))
        ),
    }
    return _follow(recipe, _typed(file.section("Deploy").sections("transforms")), readers)


def _keep_ratio(recipe: Recipe, rule: steps.Rule) -> Recipe:
    return _add(recipe, Resize(whole(rule)))


def _segmentation_resize(recipe: Recipe, fields: Section, paddlex: bool) -> Recipe:
    width, height = _pair(fields, "target_size") if "target_size" in fields else (512, 512)
    rule = within(*sorted((width, height))) if fields.flag("keep_ratio", paddlex) else exactly(width, height)
    stride = _side(fields, "size_divisor", 32 if paddlex else 1)
    return _add(recipe, Resize(whole(rule, stride), _interpolation(fields, "interp")))
