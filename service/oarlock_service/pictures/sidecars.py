"""The pre-processing steps in the side-car files of PaddleDetection, PaddleX and PaddleSeg, each in its own dialect."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

from oarlock import ModelError
from oarlock.model import Section
from oarlock_service.keys import MAX_SIDE
from oarlock_service.pictures import steps
from oarlock_service.pictures.recipe import IMAGENET_MEAN, IMAGENET_STD, Recipe
from oarlock_service.pictures.steps import (
    LONGEST_SIDE,
    Crop,
    Interpolation,
    Pad,
    Resize,
    Step,
    Warp,
    exactly,
    whole,
    within,
)

_UNNORMALISED = (1 / 255,)  # a standard deviation that leaves pixels from 0 to 255
_INTERPOLATIONS = {
    **{name: member for member in Interpolation for name in (member.name.lower(), str(member.value))},
    "bilinear": Interpolation.LINEAR,
    "bicubic": Interpolation.CUBIC,
    "box": Interpolation.AREA,
    "lanczos": Interpolation.LANCZOS4,
}

R = TypeVar("R", bound=Recipe)
StepReader = Callable[[R, Section], R]


def unnormalised(recipe: R) -> R:
    """Until a step of the file says otherwise."""
    return replace(recipe, mean=(0,), std=_UNNORMALISED)


def is_normalised(recipe: Recipe) -> bool:
    return recipe.std is not _UNNORMALISED


def _follow(recipe: R, listed: Iterable[tuple[str, Section]], readers: Mapping[str, StepReader[R]]) -> R:
    for name, fields in listed:
        try:
            if name not in readers:
                raise ModelError(f"{fields.place}: unknown processing step {name!r}")
            recipe = readers[name](recipe, fields)
        except ModelError as error:
            recipe = replace(recipe, unfollowed=recipe.unfollowed or str(error))
    return recipe


def _typed(entries: list[Section]) -> list[tuple[str, Section]]:
    return [(entry.text("type"), entry) for entry in entries]


def _ignore(recipe: R, _: Section) -> R:
    return recipe


def add_steps(recipe: R, *added: Step) -> R:
    if not is_normalised(recipe):
        return replace(recipe, steps=recipe.steps + added)
    return replace(recipe, final_steps=recipe.final_steps + added)


def _per_channel(fields: Section, key: str, default: tuple[float, ...], low: float = -math.inf) -> tuple[float, ...]:
    numbers = fields.numbers(key, low) or default
    return numbers if len(numbers) in (1, 3) else fields.refuse(key, "one number, or three")


def _normalise(
    recipe: R,
    fields: Section,
    scale: float = 1 / 255,
    mean: tuple[float, ...] = IMAGENET_MEAN,
    std: tuple[float, ...] = IMAGENET_STD,
) -> R:
    if is_normalised(recipe):
        raise ModelError(f"{fields.place}: the picture is normalised twice")
    return replace(
        recipe,
        mean=tuple(value / (255 * scale) for value in _per_channel(fields, "mean", mean)),
        std=tuple(value / (255 * scale) for value in _per_channel(fields, "std", std, low=1e-6)),
    )


def read_pair(fields: Section, key: str) -> tuple[int, int]:
    """Two sides, in the file's order. One number stands for both, and three start with the channels."""
    sides = fields.numbers(key, 1, MAX_SIDE)[-2:]
    return (int(sides[0]), int(sides[-1])) if sides else fields.refuse(key, "a size")


def read_side(fields: Section, key: str, default: int = 0) -> int:
    return fields.integer(key, default, high=MAX_SIDE) or fields.refuse(key, "a size")


def _interpolation(fields: Section, key: str, default: str = "linear") -> Interpolation:
    return _INTERPOLATIONS[fields.choice(key, _INTERPOLATIONS, default)]


# PaddleDetection. PaddleX reads the same keys, with other defaults.


def follow_paddledetection(recipe: R, file: Section, paddlex: bool, **own_readers: StepReader[R]) -> R:
    readers: dict[str, StepReader[R]] = {
        "Resize": partial(_detection_resize, paddlex=paddlex),
        "NormalizeImage": partial(_detection_normalise, paddlex=paddlex),
        "Pad": partial(_detection_pad, fill=127.5 if paddlex else 114),
        "PadStride": partial(_pad_stride, default=32 if paddlex else 0),
        "LetterBoxResize": _letterbox,
        "WarpAffine": partial(_warp, keep_res=paddlex),
        "Permute": _ignore,
    }
    return _follow(unnormalised(recipe), _typed(file.sections("Preprocess")), readers | own_readers)


def _detection_resize(recipe: R, fields: Section, paddlex: bool) -> R:
    height, width = read_pair(fields, "target_size")
    interpolation = _interpolation(fields, "interp", "cubic" if paddlex else "linear")
    max_short, max_long = sorted((height, width))

    def scale(short: int, long: int) -> float:
        return max_long / long if round(max_short / short * long) > max_long else max_short / short

    if not fields.flag("keep_ratio", not paddlex):
        return add_steps(recipe, Resize(exactly(width, height), interpolation))
    return add_steps(
        recipe, Resize(whole(within(max_short, max_long)) if paddlex else steps.scaled(scale), interpolation)
    )


def _detection_normalise(recipe: R, fields: Section, paddlex: bool) -> R:
    scale = 1 / 255 if fields.flag("is_scale", True) else 1
    if paddlex or fields.choice("norm_type", ("mean_std", "none"), "mean_std") == "mean_std":
        return _normalise(recipe, fields, scale)
    return _normalise(recipe, replace(fields, values={}), scale, mean=(0,), std=(1,))


def _detection_pad(recipe: R, fields: Section, fill: float) -> R:
    if fields.text("pad_mode", "0") != "0":
        fields.refuse("pad_mode", "0")
    if "size" in fields:
        rule: steps.Rule = exactly(*read_pair(fields, "size")[::-1])
    else:
        rule = steps.multiple_of(read_side(fields, "size_divisor", 32))
    return add_steps(recipe, Pad(rule, _per_channel(fields, "fill_value", (fill,))))


def _pad_stride(recipe: R, fields: Section, default: int) -> R:
    stride = fields.integer("stride", default, low=-MAX_SIDE, high=MAX_SIDE)
    return add_steps(recipe, Pad(steps.multiple_of(stride))) if stride > 0 else recipe


def _letterbox(recipe: R, fields: Section) -> R:
    height, width = read_pair(fields, "target_size")
    # PaddleDetection asks for 127.5, which becomes 128 in a picture of bytes.
    return add_steps(recipe, *steps.letterbox(width, height, fill=128))


def _warp(recipe: R, fields: Section, keep_res: bool) -> R:
    if fields.flag("keep_res", keep_res):
        mask = read_side(fields, "pad", 31)
        warp = Warp(lambda width, height: ((width | mask) + 1, (height | mask) + 1), scaled=False)
    else:
        warp = Warp(exactly(read_side(fields, "input_w", 512), read_side(fields, "input_h", 512)), scaled=True)
    return replace(add_steps(recipe, warp), channels="bgr")


# PaddleX: text and classification


def follow_paddlex(recipe: R, file: Section, **own_readers: StepReader[R]) -> R:
    readers: dict[str, StepReader[R]] = {
        "DecodeImage": _decode,
        "ResizeImage": _class_resize,
        "CropImage": lambda recipe, fields: add_steps(recipe, Crop(exactly(*read_pair(fields, "size")))),
        "NormalizeImage": lambda recipe, fields: _normalise(recipe, fields, fields.number("scale", 1 / 255, 1e-6, 255)),
        **dict.fromkeys(
            ("ToCHWImage", "DetLabelEncode", "MultiLabelEncode", "CTCLabelEncode", "ClsLabelEncode", "KeepKeys"),
            _ignore,
        ),
    }
    entries = file.section("PreProcess").sections("transform_ops")
    listed = [(name, entry.section(name)) for entry in entries for name in entry.values]
    return _follow(replace(recipe, channels="rgb"), listed, readers | own_readers)


def _decode(recipe: R, fields: Section) -> R:
    return replace(recipe, channels="bgr" if fields.choice("img_mode", ("rgb", "bgr")) == "bgr" else "rgb")


def _class_resize(recipe: R, fields: Section) -> R:
    interpolation = _interpolation(fields, "interpolation")
    antialias = fields.choice("backend", ("cv2", "pil")) == "pil"
    if "resize_short" in fields:
        return add_steps(recipe, *steps.short_side(read_side(fields, "resize_short"), interpolation, antialias))
    return add_steps(recipe, Resize(exactly(*read_pair(fields, "size")), interpolation, antialias))


# PaddleSeg


def follow_paddleseg(recipe: R, file: Section, keeps_ratio: bool) -> R:
    """By default, PaddleX's segmenters resize to multiples of 32 and keep the ratio; others stretch."""
    readers: dict[str, StepReader[R]] = {
        "Normalize": partial(_normalise, mean=(0.5,), std=(0.5,)),
        "Resize": partial(_segmentation_resize, paddlex=keeps_ratio),
        "ResizeByLong": lambda recipe, fields: _keep_ratio(recipe, within(math.inf, read_side(fields, "long_size"))),
        "ResizeByShort": lambda recipe, fields: _keep_ratio(
            recipe, within(read_side(fields, "short_size"), min(fields.number("max_size", math.inf, 1), LONGEST_SIDE))
        ),
        "LimitLong": lambda recipe, fields: _keep_ratio(
            recipe, steps.long_side_between(read_side(fields, "min_long", 1), read_side(fields, "max_long", MAX_SIDE))
        ),
        "Padding": lambda recipe, fields: add_steps(
            recipe, Pad(exactly(*read_pair(fields, "target_size")), _per_channel(fields, "im_padding_value", (127.5,)))
        ),
    }
    return _follow(unnormalised(recipe), _typed(file.section("Deploy").sections("transforms")), readers)


def _keep_ratio(recipe: R, rule: steps.Rule) -> R:
    return add_steps(recipe, Resize(whole(rule)))


def _segmentation_resize(recipe: R, fields: Section, paddlex: bool) -> R:
    width, height = read_pair(fields, "target_size") if "target_size" in fields else (512, 512)
    rule = within(*sorted((width, height))) if fields.flag("keep_ratio", paddlex) else exactly(width, height)
    stride = read_side(fields, "size_divisor", 32 if paddlex else 1)
    return add_steps(recipe, Resize(whole(rule, stride), _interpolation(fields, "interp")))
