"""Compiled kernels: what each expects of its arguments, and running one."""

import ctypes
import json
import re

import numpy as np

from tests.cuda.double.build import emulator


class Description(ctypes.Structure):
    _fields_ = (("arguments", ctypes.c_char_p), ("argument_bytes", ctypes.c_int64), ("max_threads", ctypes.c_int64))


class Module:
    def __init__(self, image, device):
        path, self.capability, self.text = json.loads(image.rstrip(b"\0"))
        self.library, self.device = ctypes.CDLL(path), device


class Kernel:
    def __init__(self, module, name):
        self.name, self.device = name, module.device
        self.description = Description.in_dll(module.library, f"{name}_description")
        fields = list(_fields(re.sub(r"//.*", "", module.text), self.description.arguments.decode(), "a"))
        assert len(fields) * 8 == self.description.argument_bytes
        self.names = np.array([name for name, _ in fields])
        kinds = np.array([kind for _, kind in fields])
        self.pointers, self.doubles, self.integers = (kinds == kind for kind in ("pointer", "double", "int64_t"))
        self.integers &= ~np.char.endswith(self.names, ".inverse")  # Those are meant to be huge.

    def misfits(self, words, memory):
        """The fields whose words look like something of another type."""
        is_address = (words >= memory.start) & (words < memory.end)
        huge = np.abs(words) >= 1 << 52  # As the bits of any double but zero are.
        wrong = (words != 0) & (self.pointers & ~is_address | self.doubles & ~huge & (words != -(1 << 63)))
        return list(self.names[wrong | self.integers & (huge | is_address)])

    def run(self, words, grid, threads, reverse, races):
        """What went wrong, or None."""
        failure = emulator().emulator_run(
            ctypes.byref(self.description), words.ctypes.data, (ctypes.c_uint * 3)(*grid), threads, reverse, races
        )
        return failure and failure.decode()


def _fields(text, struct, prefix):
    body = re.search(rf"struct {struct} {{(.*?)}};", text, re.DOTALL)[1]
    for kind, star, name, count in re.findall(r"(\w+)(\*?) (\w+)(?:\[(\d+)\])?;", body):
        for path in [f"{prefix}.{name}[{index}]" for index in range(int(count))] if count else [f"{prefix}.{name}"]:
            if star or kind in ("double", "int64_t"):
                yield path, "pointer" if star else kind
            else:
                yield from _fields(text, kind, path)
