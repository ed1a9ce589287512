"""Packs what a GPU machine without a network needs beside the checkout: real models, and a few wheels.

make gpu-pack
make gpu-pack ARGS="--pythons 3.13"
"""

import io
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np

from benchmarks.harness.cases import ROOT, new_parser
from oarlock.formats import read_program

PACK = ROOT / "gpu-pack"
LIMIT = 55 << 20  # With the checkout.
_CORPUS = ["ppocrv4-det", "ppocrv4-rec", "bert", "bilstm", "faster-rcnn-fpn", "picodet", "ppyoloe", "resnet-vd-1x"]
_CORPUS += ["rtdetr", "while-decoder", "yolov3"]
_TIMED = ["bench/picodet-s", "bench/ppyoloe-s"]
# What the OCR pipeline imports, beyond what docs/gpu.md asks of the machine.
_WHEELS = ["annotated-doc", "annotated-types", "orjson", "prometheus-client", "psutil", "pyclipper", "pydantic"]
_WHEELS += ["pydantic-core", "shellingham", "simplejpeg", "typer", "typing-extensions", "typing-inspection"]
_PLATFORMS = ["manylinux2014_x86_64", "manylinux_2_27_x86_64", "manylinux_2_28_x86_64"]


def shortened(file: Path) -> bytes:
    """The file, with the low half of each FP32 weight cleared, so that it compresses to under half its size.

    The timed models have no recorded answers, and their speed does not depend on their weights.
    """
    content = bytearray(file.read_bytes())
    for value in read_program(file.parent).body.captures:
        weights = value.data
        is_large = weights is not None and weights.dtype == np.float32 and weights.size > 1024
        if is_large and (start := content.find(weights.tobytes())) >= 0:
            content[start : start + weights.nbytes] = (weights.view(np.uint32) & 0xFFFF0000).tobytes()
    return bytes(content)


def pack_data(data: Path) -> None:
    with tarfile.open(PACK / "data.tar.gz", "w:gz", compresslevel=6, dereference=True) as archive:
        for name in [
            "conformance.py",
            *(f"corpus/{part}/{name}" for name in _CORPUS for part in ("models", "samples")),
        ]:
            archive.add(data / name, name)
        for file in sorted(file for folder in _TIMED for file in (data / folder).iterdir()):
            content = shortened(file) if file.suffix == ".pdiparams" else file.read_bytes()
            entry = tarfile.TarInfo(str(file.relative_to(data)))
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def pack_wheels(python: str) -> None:
    options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--python-version={python}", f"--dest={PACK / 'wheels'}"]
    options += [f"--constraint={ROOT / 'requirements.lock'}", *(f"--platform={each}" for each in _PLATFORMS)]
    subprocess.run([sys.executable, "-m", "pip", "download", *options, *_WHEELS], check=True)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--pythons", nargs="+", default=["3.11", "3.12"], help="versions that the machine may have")
    args = parser.parse_args()
    if not (args.data / "corpus").is_dir():
        sys.exit(f"{args.data} holds no corpus: name the folder that does with --data")
    shutil.rmtree(PACK, ignore_errors=True)
    PACK.mkdir()
    pack_data(args.data)
    for python in args.pythons:
        pack_wheels(python)
    (PACK / "wheels/requirements.txt").write_text("\n".join(_WHEELS))
    tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    size = sum(file.stat().st_size for file in [*(ROOT / name for name in tracked), *PACK.rglob("*")] if file.is_file())
    print(f"{PACK} and the checkout take {size / 2**20:.1f} MiB")
    if size > LIMIT:
        sys.exit(f"That is over {LIMIT >> 20} MiB")


if __name__ == "__main__":
    main()
