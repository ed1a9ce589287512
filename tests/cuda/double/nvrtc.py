"""`cupy.cuda.nvrtc`, but compiling for the emulator. An image is the path of a library and the text of its structs."""

import itertools
import json
import re

from tests.cuda.double.build import build_kernels


class Nvrtc:
    class NVRTCError(RuntimeError):
        pass

    def __init__(self):
        self.compiled = 0
        self._handles = itertools.count(1)
        self._programs = {}

    def getVersion(self):
        return 0, 0

    def getSupportedArchs(self):
        return 75, 80, 86, 89, 90

    def createProgram(self, src, name, headers, include_names):
        files = {key.decode(): text for key, text in zip(include_names, headers, strict=True)}
        self._programs[handle := next(self._handles)] = {"source": (src, name, files)}
        return handle

    def compileProgram(self, prog, options):
        source, name, headers = self._programs[prog]["source"]
        capability = int(re.search(r"--gpu-architecture=sm_(\d+)", " ".join(options))[1])
        defines = [option for option in options if option.startswith("-D")]
        # Sharing a library between the chips that run the same code saves most of the builds.
        if any("__CUDA_ARCH__" in text for text in _included(source, headers)):
            defines.append(f"-D__CUDA_ARCH__={min(capability, 80)}0")
        image = [str(build_kernels(source, name, headers, defines)), capability, "".join(_included(source, headers))]
        self._programs[prog]["image"] = json.dumps(image).encode()
        self.compiled += 1

    def getCUBIN(self, prog):
        return self._programs[prog]["image"]

    def getProgramLog(self, prog):
        return ""

    def destroyProgram(self, prog):
        del self._programs[prog]


def _included(source, headers):
    texts = [source]
    for text in texts:
        found = (headers[name].decode() for name in re.findall(r'#include "(.+)"', text))
        texts += [each for each in found if each not in texts]
    return texts
