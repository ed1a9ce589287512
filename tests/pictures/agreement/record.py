"""Records what PaddleDetection, PaddleX and PaddleSeg make of the cases. Run it from the repository's root, in an
environment that has requirements.txt:

    python -m tests.pictures.agreement.record
"""

import json
import os

os.environ["PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK"] = "True"  # or importing PaddleX goes online

import cv2
import numpy as np
import paddle.inference
import paddleseg.transforms
import ppdet.data.transform
import yaml
from paddlex.inference.models.image_classification.predictor import ClasRunnerPredictor
from paddlex.inference.models.object_detection.predictor import DetRunnerPredictor
from paddlex.inference.models.object_detection.processors import DetPostProcess
from paddlex.inference.models.semantic_segmentation.predictor import SegRunnerPredictor
from paddlex.inference.models.text_detection.predictor import TextDetRunnerPredictor
from paddlex.inference.models.text_recognition.predictor import TextRecRunnerPredictor
from paddlex.inference.pipelines.components import CropByPolys, SortQuadBoxes

from tests.pictures.agreement.cases import CASES, CORPUS, RECORDED, picture, summary


def real_network(model):
    folder = CORPUS / "models" / model
    graph = next(path for path in folder.iterdir() if path.suffix in (".pdmodel", ".json"))
    config = paddle.inference.Config(str(graph), str(graph.with_suffix(".pdiparams")))
    config.disable_glog_info()
    config.disable_mkldnn()
    config.switch_ir_optim(False)
    predictor = paddle.inference.create_predictor(config)

    def run(feeds):
        for name in predictor.get_input_names():
            predictor.get_input_handle(name).copy_from_cpu(np.ascontiguousarray(feeds.get(name, feeds["image"])))
        predictor.run()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]

    return run


def as_boxes(found):
    return [
        {"label": box["label"], "score": box["score"], "box": [float(value) for value in box["coordinate"]]}
        for box in found
    ]


def paddledetection(file, pixels, network, threshold):
    """Its reader's own operators. The export writes their names and arguments into the file, but renames PadBatch."""
    sample = ppdet.data.transform.Decode()({"image": cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()})
    for step in file["Preprocess"]:
        name = step.pop("type")
        if name == "PadStride":
            [sample] = ppdet.data.transform.PadBatch(step["stride"])([sample])
        else:
            sample = getattr(ppdet.data.transform, name)(**step)(sample)
    sample["im_shape"] = sample["im_shape"].round()  # as in deploy/python, which is in no package
    rows = network({key: sample[key].astype(np.float32)[None] for key in ("image", "im_shape", "scale_factor")})[0]
    size = pixels.shape[1::-1]
    return as_boxes(DetPostProcess(file["label_list"]).apply(rows, size, threshold or 0.5, None, None, None))


def paddlex(file, pixels, network, threshold):
    def runner(x):
        return network(dict(zip(("im_shape", "image", "scale_factor") if len(x) == 3 else ("image",), x, strict=True)))

    def predict(kind):
        predictor = kind(runner=runner, model_config=file, model_name=file["Global"]["model_name"])
        return next(predictor(pixels[..., ::-1].copy()))

    post = file.get("PostProcess", {})
    if "Preprocess" in file:
        return as_boxes(predict(DetRunnerPredictor)["boxes"])
    if "Deploy" in file:
        present, areas = np.unique(predict(SegRunnerPredictor)["pred"], return_counts=True)
        return [
            {"class_id": class_id, "area": area}
            for class_id, area in zip(present.tolist(), areas.tolist(), strict=True)
        ]
    if "Topk" in post:
        found = predict(ClasRunnerPredictor)
        return [
            {"label": label, "score": float(score)}
            for label, score in zip(found["label_names"], found["scores"], strict=True)
        ]
    if post["name"] == "DBPostProcess":
        found = predict(TextDetRunnerPredictor)
        return [
            {"polygon": polygon.tolist(), "score": score}
            for polygon, score in zip(found["dt_polys"], found["dt_scores"], strict=True)
        ]
    found = predict(TextRecRunnerPredictor)
    return [{"text": found["rec_text"], "score": found["rec_score"]}]


def paddleseg_tensors(file, pixels, network, threshold):
    steps = [getattr(paddleseg.transforms, step.pop("type"))(**step) for step in file["Deploy"]["transforms"]]
    network({"image": paddleseg.transforms.Compose(steps)({"img": pixels[..., ::-1].astype(np.float32)})["img"][None]})


def record(case, name, network):
    tensors = {}

    def watched(feeds):
        tensors.update({key: summary(tensor) for key, tensor in feeds.items()})
        return network(feeds)

    toolkit = {"paddledetection": paddledetection, "paddlex": paddlex, "paddleseg": paddleseg_tensors}[case.toolkit]
    results = toolkit(yaml.safe_load(case.sidecar()), picture(name), watched, case.threshold) or []
    best = sorted(results, key=lambda result: -result.get("score", 0))[:20]
    return {"tensors": tensors, "count": len(results), "results": best}


def read_page(pixels):
    """PaddleX's OCR pipeline from its parts, at the settings of the models' own files and one line at a time."""

    def results(model, pixels):
        return paddlex(yaml.safe_load(CASES[model].sidecar()), pixels, real_network(model), None)

    polygons = SortQuadBoxes()([line["polygon"] for line in results("ppocrv5-det", pixels)])
    cuts = CropByPolys()(pixels, polygons)
    return [{"polygon": p.tolist(), **results("ppocrv5-rec", cut)[0]} for p, cut in zip(polygons, cuts, strict=True)]


def main():
    lines = [f'"ocr/page.png":{json.dumps(read_page(picture("page.png")))}']
    for title, case in CASES.items():
        network = case.network or real_network(case.model)
        for name in case.pictures:
            rounded = json.loads(
                json.dumps(record(case, name, network)), parse_float=lambda text: round(float(text), 4)
            )
            lines.append(f'"{title}/{name}":{json.dumps(rounded, separators=(",", ":"))}')
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
