"""Masks in COCO's compressed run-length form, which pycocotools reads."""

import numpy as np

from oarlock_service.pictures.findings import Array

_BITS, _SIGN, _MORE, _FIRST_CHARACTER = 5, 0x10, 0x20, 48


def run_length_string(mask: Array) -> str:
    """Runs go down the columns, starting with background. From the fourth on, each is given as its difference from the
    last of its colour. A number is written five bits a character, lowest first, until only its sign is left."""
    flat = mask.ravel("F")
    changes = np.flatnonzero(np.diff(flat, prepend=False))
    runs = np.diff(changes, prepend=0, append=flat.size)
    numbers = np.concatenate([runs[:3], runs[3:] - runs[1:-2]])

    columns, unfinished = [], np.ones(len(numbers), bool)
    while unfinished.any():
        bits, numbers = numbers & (_MORE - 1), numbers >> _BITS
        more = numbers != np.where(bits & _SIGN, -1, 0)
        columns.append(np.where(unfinished, bits + more * _MORE + _FIRST_CHARACTER, 0).astype(np.uint8))
        unfinished &= more
    return np.column_stack(columns).tobytes().replace(b"\0", b"").decode()
