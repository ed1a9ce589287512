"""RapidOCR in its own environment. For each file name on standard input it prints the seconds and the lines read."""

import json
import sys
import time
from importlib.metadata import version
from pathlib import Path

from rapidocr_onnxruntime import RapidOCR

engine = RapidOCR(**json.loads(sys.argv[1]))
print(json.dumps(f"RapidOCR {version('rapidocr-onnxruntime')} on ONNX Runtime {version('onnxruntime')}"), flush=True)
for name in sys.stdin:
    data = Path(name.rstrip("\n")).read_bytes()
    start = time.perf_counter()
    lines, _ = engine(data)
    print(json.dumps([time.perf_counter() - start, [text for _, text, _ in lines or ()]]), flush=True)
