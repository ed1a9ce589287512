"""Classification: the likeliest classes."""

import numpy as np

from oarlock_service.images.network import Array, Network
from oarlock_service.images.tasks.results import Result, as_score, unexpected


def classify(network: Network, pixels: Array, threshold: float) -> list[Result]:
    outputs, _ = network(pixels)
    if outputs[0].ndim < 2 or outputs[0].size != outputs[0].shape[1]:
        raise unexpected(outputs, "one score for each class")
    scores = probabilities(outputs[0].ravel())
    ranked = np.argsort(-scores, kind="stable")[: network.recipe.top_k or None].tolist()
    return [
        {"label": network.recipe.label(class_id), "class_id": class_id, "score": as_score(scores[class_id])}
        for class_id in ranked
        if scores[class_id] >= threshold
    ]


def probabilities(scores: Array) -> Array:
    """Along the last axis. A program that was exported without its softmax gives scores outside 0 to 1."""
    if scores.min() >= 0 and scores.max() <= 1.001:
        return scores
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
