"""Text recognition by connectionist temporal classification (CTC): one line's pixels to its text."""

import re
import unicodedata

import numpy as np

from oarlock_service.images.network import Array, Network
from oarlock_service.images.recipes import check_dictionary
from oarlock_service.images.tasks.classification import probabilities
from oarlock_service.images.tasks.results import Result, as_score, unexpected

_BLANK = 0
_LEFT_TO_RIGHT_RUN_OR_CHARACTER = re.compile(r"[A-Za-z\d](?:[A-Za-z\d :*.,/%+-]*[A-Za-z\d])?|.")


def recognize(network: Network, pixels: Array, threshold: float) -> list[Result]:
    outputs, _ = network(pixels)
    if outputs[0].ndim != 3:
        raise unexpected(outputs, "character scores for each step along the line")
    scores, dictionary = outputs[0][0], network.recipe.labels
    check_dictionary(dictionary, scores.shape[1])
    best = scores.argmax(axis=1)
    steps = np.flatnonzero((best != _BLANK) & (np.diff(best, prepend=_BLANK) != 0))
    text = "".join(dictionary[index - 1] if index <= len(dictionary) else " " for index in best[steps].tolist()).strip()
    if not text:
        return []
    score = probabilities(scores[steps]).max(axis=1).mean()
    return [{"text": _logical_order(text), "score": as_score(score)}] if score >= threshold else []


def _logical_order(text: str) -> str:
    """The model reads from the left, also in Arabic. Numbers and Latin words within such a line keep their order."""
    directions = [unicodedata.bidirectional(character) for character in text]
    if directions.count("AL") + directions.count("R") <= directions.count("L"):
        return text
    return "".join(reversed(_LEFT_TO_RIGHT_RUN_OR_CHARACTER.findall(text)))
