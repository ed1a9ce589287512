"""For each route: models that both servers load, PaddleX's pipeline for them, and requests."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from PIL import Image

from benchmarks.harness.preparation import zoo_model
from oarlock.formats import schema
from tests.support.programs import DTYPE_CODES, ProgramBuilder

Json = dict[str, Any]


@dataclass(frozen=True)
class Case:
    pipeline: Json
    requests: dict[str, Json]
    """The first is the one that is timed."""


def _encoded(source: Path | Image.Image) -> str:
    if isinstance(source, Path):
        return base64.b64encode(source.read_bytes()).decode()
    source.save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def _module(source: Path, models: Path, kind: str, sidecar: Json | None = None, **settings: Any) -> Json:
    """Link the model into `models` under the names that PaddleX expects, and give its entry in a pipeline."""
    folder = models / source.name
    folder.mkdir(parents=True)
    for suffix in (".pdmodel", ".json", ".pdiparams"):
        for file in source.glob(f"*{suffix}"):
            (folder / f"inference{suffix}").symlink_to(file.resolve())
    sidecar = sidecar or yaml.safe_load((source / "inference.yml").read_text())
    (folder / "inference.yml").write_text(yaml.safe_dump(sidecar))
    return {"module_name": kind, "model_name": sidecar["Global"]["model_name"], "model_dir": str(folder), **settings}


def _reading(data: Path, models: Path, batch_size: int) -> Json:
    """PaddleX's OCR pipeline with its default limits, and with neither orientation nor unwarping."""
    corpus = data / "corpus/models"
    limits = {"limit_side_len": 64, "limit_type": "min", "max_side_limit": 4000}
    thresholds = {"thresh": 0.3, "box_thresh": 0.6, "unclip_ratio": 1.5}
    return {
        "pipeline_name": "OCR",
        "text_type": "general",
        "use_doc_preprocessor": False,
        "use_textline_orientation": False,
        "SubModules": {
            "TextDetection": _module(corpus / "ppocrv5-det", models, "text_detection", **limits, **thresholds),
            "TextRecognition": _module(
                corpus / "ppocrv5-rec", models, "text_recognition", batch_size=batch_size, score_thresh=0.0
            ),
        },
    }


def _write_pipeline(models: Path, task: str, **roles: Any) -> None:
    """Oarlock's, named after its task."""
    settings = {"task": task, "detector": "ppocrv5-det", "recognizer": "ppocrv5-rec", **roles}
    (models / task).mkdir()
    (models / task / "oarlock.yaml").write_text(yaml.safe_dump(settings))


def plain_ocr(data: Path, models: Path) -> Case:
    pipeline = _reading(data, models, batch_size=6)
    _write_pipeline(models, "ocr")
    return Case(pipeline, {})


def document(data: Path, models: Path) -> Case:
    """PP-StructureV3 with layout, OCR and the first-generation table step alone."""
    documents, reading = data / "documents/models", _reading(data, models, batch_size=8)
    thresholds = dict.fromkeys(range(10), 0.5) | {0: 0.4, 1: 0.3, 9: 0.3}  # text, paragraph_title and formula
    layout = _module(documents / "layout", models, "layout_detection", threshold=thresholds, layout_nms=True)
    sidecar = yaml.safe_load((documents / "table-inference.yml").read_text())
    table = _module(data / "corpus/models/slanet-plus", models, "table_structure_recognition", sidecar)
    tables = {
        "pipeline_name": "table_recognition",
        **dict.fromkeys(["use_doc_preprocessor", "use_layout_detection", "use_ocr_model"], False),
        "SubModules": {"TableStructureRecognition": table},
        "SubPipelines": {"GeneralOCR": reading},
    }
    unused = ["doc_preprocessor", "doc_orientation_classify", "doc_unwarping", "region_detection"]
    unused += ["seal_recognition", "formula_recognition", "chart_recognition"]
    pipeline = {
        "pipeline_name": "PP-StructureV3",
        **{f"use_{step}": False for step in unused},
        "SubModules": {"LayoutDetection": layout},
        "SubPipelines": {"GeneralOCR": reading, "TableRecognition": tables},
    }
    _write_pipeline(models, "document", layout="layout", table="slanet-plus")
    return Case(pipeline, {})


def ocr(data: Path, models: Path) -> Case:
    documents, files = data / "documents/models", data / "documents/replies"
    turning = _module(documents / "page-orientation", models, "doc_text_orientation")
    pipeline = _reading(data, models, batch_size=6) | {
        "use_doc_preprocessor": True,
        "use_textline_orientation": True,
        "SubPipelines": {
            "DocPreprocessor": {
                "pipeline_name": "doc_preprocessor",
                "use_doc_orientation_classify": True,
                "use_doc_unwarping": False,
                "SubModules": {"DocOrientationClassify": turning},
            }
        },
    }
    pipeline["SubModules"]["TextLineOrientation"] = _module(
        documents / "line-orientation", models, "textline_orientation"
    )
    _write_pipeline(models, "ocr", orientation=["page-orientation", "line-orientation"])

    plain = {"useDocOrientationClassify": False, "useTextlineOrientation": False, "visualize": False}
    lines = {"file": _encoded(files / "lines.png"), "fileType": 1, **plain}
    turned = Image.open(files / "lines.png").convert("RGB").rotate(90, expand=True)
    limited = {
        "textDetLimitType": "max",
        "textDetLimitSideLen": 320,
        "textDetUnclipRatio": 2,
        "textRecScoreThresh": 0.5,
    }
    requests = {
        "two lines": lines,
        "word boxes, drawn": lines | {"returnWordBox": True, "visualize": True},
        "limits and thresholds": lines | limited,
        "a turned page, drawn": {"file": _encoded(turned), "fileType": 1},
        "no text": lines | {"file": _encoded(Image.new("RGB", (96, 64), "white"))},
        "a PDF": lines | {"file": _encoded(files / "two-pages.pdf"), "fileType": 0, "logId": "mine"},
        "no file": {"fileType": 1},
        "not a picture": lines | {"file": "bm90IGEgcGljdHVyZQ=="},
    }
    return Case(pipeline, requests)


def _alone(module: Json, role: str) -> Json:
    return {"pipeline_name": module["module_name"], "SubModules": {role: module}}


def object_detection(data: Path, models: Path) -> Case:
    module = _module(data / "documents/models/layout", models, "object_detection")
    page = {"image": _encoded(data / "documents/replies/page.png")}
    requests = {
        "a page": page | {"visualize": False},
        "a threshold, drawn": page | {"threshold": 0.8},
        "thresholds by class": page | {"threshold": {"0": 0.8}, "visualize": False},
    }
    return Case(_alone(module, "ObjectDetection"), requests)


def image_classification(data: Path, models: Path) -> Case:
    module = _module(data / "documents/models/page-orientation", models, "image_classification")
    page = {"image": _encoded(data / "documents/replies/page.png"), "topk": 1}  # PaddleX 3.7.2 fails with any other
    return Case(_alone(module, "ImageClassification"), {"a page": page | {"visualize": False}, "drawn": page})


def semantic_segmentation(data: Path, models: Path) -> Case:
    resize = {"type": "Resize", "target_size": [256, 160], "keep_ratio": False}
    sidecar = {"Global": {"model_name": "PP-LiteSeg-T"}, "Deploy": {"transforms": [resize, {"type": "Normalize"}]}}
    module = _module(
        data / "corpus/models/humanseg-v2-lite", models, "semantic_segmentation", sidecar, target_size=None
    )
    _end_in_argmax(Path(module["model_dir"]) / "inference.pdmodel")
    person = {"image": _encoded(Image.open(data / "corpus/pictures/astronaut.png").convert("RGB").resize((320, 200)))}
    requests = {"a person": person | {"visualize": False}, "a target size, drawn": person | {"targetSize": [256, 160]}}
    return Case(_alone(module, "SemanticSegmentation"), requests)


def _end_in_argmax(path: Path) -> None:
    """PaddleX takes only a map of classes."""
    program, addition = schema.ProgramDesc.FromString(path.read_bytes()), ProgramBuilder()
    block = program.blocks[0]
    scores = block.ops[-1].inputs[0].arguments[0].decode()
    classes = addition.variable("classes", [-1, -1, -1], "int32")
    addition.op("arg_max", scores, {"Out": classes}, axis=1, dtype=DTYPE_CODES["int32"], keepdims=False, flatten=False)
    block.vars.extend(addition.desc.blocks[0].vars)
    block.ops[-1].inputs[0].arguments[0] = classes.encode()
    block.ops.insert(len(block.ops) - 1, addition.desc.blocks[0].ops[0])
    path.unlink()
    path.write_bytes(program.SerializeToString())


def instance_segmentation(data: Path, models: Path) -> Case:
    source = zoo_model(data, "mask-rcnn")
    sidecar = yaml.safe_load((source / "inference.yml").read_text())
    sidecar["Global"] = {"model_name": "MaskRCNN-ResNet50-FPN"}
    sidecar["Preprocess"][0]["target_size"] = [256, 320]
    module = _module(source, models, "instance_segmentation", sidecar, threshold=0.5)
    picture = {"image": _encoded(Image.open(data / "corpus/pictures/astronaut.png").convert("RGB").resize((320, 256)))}
    return Case(_alone(module, "InstanceSegmentation"), {"a threshold, drawn": picture | {"threshold": 0.3}})


CASES: dict[str, Callable[[Path, Path], Case]] = {
    each.__name__.replace("_", "-"): each
    for each in (ocr, object_detection, image_classification, semantic_segmentation, instance_segmentation)
}
