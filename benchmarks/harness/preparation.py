"""What a contest needs only once: the zoo's models, and ONNX files for the peers. Both are kept in .venv-bench."""

import subprocess
import sys
from pathlib import Path

from benchmarks.harness.cases import ROOT
from benchmarks.harness.worker import paddle_files

PEERS = ROOT / ".venv-bench"


def zoo_model(data: Path, name: str) -> Path:
    """The zoo stores its large weights as seeds, so a model is built before its first use."""
    folder = PEERS / "zoo/models" / name
    if not folder.exists():
        subprocess.run([sys.executable, data / "zoo/build.py", PEERS / "zoo", name], check=True)
    return folder


def zoo_samples(name: str) -> Path:
    """Inputs with Paddle's answers, which are built with the model."""
    return PEERS / "zoo/samples" / name


def is_pir(folder: Path) -> bool:
    return paddle_files(folder)[0].suffix == ".json"


def converted(folder: Path) -> Path:
    file = PEERS / "onnx" / f"{folder.name}.onnx"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        graph, weights = paddle_files(folder)
        files = ["--model_dir", folder, "--model_filename", graph.name, "--params_filename", weights.name]
        # Only Paddle2ONNX 2 reads PIR. Its default optimiser runs pip, and the peers fold constants themselves.
        environment, options = ("paddle3", ["17", "--optimize_tool", "None"]) if is_pir(folder) else ("peers", ["14"])
        command = [PEERS / environment / "bin/paddle2onnx", *files, "--save_file", file, "--opset_version", *options]
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return file
