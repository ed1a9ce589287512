"""Object detection: rows of class, score and corners, with a mask for each where the model has them."""

import cv2
import numpy as np

from oarlock_service.images.network import Array, Network, Placement
from oarlock_service.images.tasks.results import Result, as_score, masked, outlined, unexpected

_ROTATED = 10  # class, score and four corners
_COLUMNS = (6, 7, 8, _ROTATED)  # layout models add a reading order after the box


def detect(network: Network, pixels: Array, threshold: float) -> list[Result]:
    outputs, placement = network(pixels)
    rows = next((output for output in outputs if output.ndim == 2 and output.shape[1] in _COLUMNS), None)
    masks = next((output for output in outputs if output.ndim == 3 and output.dtype.kind in "iub"), None)
    if rows is None:
        rows = _rows_without_boxes(outputs, masks)
    if masks is not None and len(masks) != len(rows):
        masks = None
    # A class of -1 marks a placeholder in a picture without objects.
    kept = np.flatnonzero(np.isfinite(rows).all(axis=1) & (rows[:, 0] >= 0) & (rows[:, 1] >= threshold))
    kept = kept[np.argsort(-rows[kept, 1], kind="stable")]
    rotated = rows.shape[1] == _ROTATED
    corners = _in_picture(rows[kept, 2 : _ROTATED if rotated else 6], network, placement)

    results = []
    for index, points in zip(kept, corners, strict=True):
        class_id = int(rows[index, 0])
        result: Result = {
            "label": network.recipe.label(class_id),
            "class_id": class_id,
            "score": as_score(rows[index, 1]),
        }
        if masks is not None:
            mask = cv2.resize((masks[index] > 0).view(np.uint8), placement.picture, interpolation=cv2.INTER_NEAREST)
            result.update(masked(mask.view(bool)))
        if rotated:
            result.update(outlined(points))
        elif len(points):
            result["box"] = points.ravel().tolist()
        x1, y1, x2, y2 = result["box"]
        if x2 > x1 and y2 > y1:
            results.append(result)
    return results


def _rows_without_boxes(outputs: list[Array], masks: Array | None) -> Array:
    if masks is not None:  # SOLOv2 gives a count, classes, scores and masks.
        columns = [output for output in outputs if output.shape == masks.shape[:1]]
        classes = [column for column in columns if column.dtype.kind == "i"]
        scores = [column for column in columns if column.dtype.kind == "f"]
        if classes and scores:
            return np.column_stack([classes[-1], scores[0]])
    if outputs[0].shape in ((1,), (1, 1), (0, 1)):  # Paddle 1 says "nothing found" with a lone -1.
        return np.empty((0, 6), np.float32)
    raise unexpected(outputs, "rows of class, score and corners (export the model with its post-processing and NMS)")


def _in_picture(coordinates: Array, network: Network, placement: Placement) -> Array:
    points = coordinates.astype(np.float64).reshape(len(coordinates), coordinates.shape[1] // 2, 2)
    if {"scale_factor", "im_size"} & {tensor.name for tensor in network.inputs}:  # The program has undone the resize.
        if not network.recipe.removes_margins:
            points -= np.divide(placement.offset, placement.scale)
    else:
        if np.abs(points).max(initial=0) < 2:  # Paddle 1's SSD gives fractions of the input.
            points *= placement.canvas
        points = placement.to_picture(points)
    return np.asarray(points.clip(0, placement.picture).round(1))
