"""The options of `oarlock serve`. docs/serving.md describes them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from oarlock import OarlockError

DEFAULT_PORT = 8000
MODELS, COMPUTE, LIMITS, ACCESS, LOGS = "Models", "Compute", "Limits", "Access", "Logs"


def _port(value: str | int) -> int:
    # Kubernetes sets OARLOCK_PORT=tcp://10.0.0.1:80 in every pod beside a Service named oarlock.
    if str(value).startswith("tcp://"):
        return DEFAULT_PORT
    if not str(value).isdecimal() or int(value) > 65535:
        raise typer.BadParameter(f"{value!r} is not a port number")
    return int(value)


def _bytes(value: str | int) -> int:
    from oarlock_service.sizes import parse_size

    try:
        if (nbytes := parse_size(str(value).strip())) > 0:
            return nbytes
    except ValueError:
        pass
    raise typer.BadParameter(f"{value!r} is not a size such as 2GiB or 500MB")


def _option(panel: str, text: str, *names: str, **details: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_envvar=False, **details)


def _size(text: str, default: str | bool) -> Any:
    return _option(LIMITS, text, parser=_bytes, metavar="SIZE", show_default=default)


def _file(text: str) -> Any:
    return _option(ACCESS, text, exists=True, dir_okay=False)


@dataclass(frozen=True)
class Settings:
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PATH",
            help="A model folder, a folder of them (name/ or name/VERSION/), a built-in pipeline such as ocr, "
            "an official name such as PP-OCRv5_mobile_det, or hf://owner/name.",
            show_default="the demo model",
        ),
    ] = None

    model_name: Annotated[str | None, _option(MODELS, "Serve the one model under this name.")] = None
    watch: Annotated[bool, _option(MODELS, "Follow changes to the model folders.", "--watch")] = False
    keep_versions: Annotated[int, _option(MODELS, "Serve this many of each model's newest versions.", min=1)] = 1

    device: Annotated[str, _option(COMPUTE, "auto, cpu, cuda, cuda:N or reference.")] = "auto"
    precision: Annotated[
        Literal["fp32", "bf16", "fp16"] | None,
        _option(COMPUTE, "bf16 is for a CPU, and fp16 for a GPU.", show_default="that of its oarlock.yaml, or fp32"),
    ] = None
    engine: Annotated[
        Literal["native", "onnxruntime", "tensorrt"] | None,
        _option(COMPUTE, "What runs a model's dense parts.", show_default="that of its oarlock.yaml, or native"),
    ] = None
    workers: Annotated[
        int | None,
        _option(COMPUTE, "Requests that run at once.", min=1, max=1024, show_default="the cores; 4 or more on a GPU"),
    ] = None
    threads: Annotated[
        int | None, _option(COMPUTE, "Kernel threads, shared.", min=1, max=1024, show_default="one for each core")
    ] = None

    memory_limit: Annotated[
        int | None, _size("Host memory for models, requests and replies.", "2/3 of the container's")
    ] = None
    gpu_memory_limit: Annotated[int | None, _size("GPU memory for models and their runs.", False)] = None
    max_body_size: Annotated[int, _size("A request body, also once decompressed.", "256MiB")] = 256 * 2**20
    max_json_size: Annotated[int, _size("The JSON in a request.", "64MiB")] = 64 * 2**20
    max_tensor_size: Annotated[int, _size("One input tensor.", "256MiB")] = 256 * 2**20
    max_pixels: Annotated[int, _option(LIMITS, "Width times height of a picture.", min=1)] = 64_000_000
    max_json_depth: Annotated[int, _option(LIMITS, "Nesting of JSON lists and objects.", min=4, max=100)] = 32
    max_loop_steps: Annotated[int, _option(LIMITS, "Steps of a loop in a model.", min=1)] = 100_000
    max_queue: Annotated[int, _option(LIMITS, "Requests that wait for a worker, for each model.", min=1)] = 64
    max_connections: Annotated[int, _option(LIMITS, "Open connections.", min=1)] = 1000
    body_timeout: Annotated[float, _option(LIMITS, "Seconds to send a request, or to take a reply.", min=0.01)] = 60

    host: Annotated[str, _option(ACCESS, "The address to listen on; 0.0.0.0 for all.")] = "127.0.0.1"
    port: Annotated[int, _option(ACCESS, "0 picks a free one.", parser=_port, metavar="NUMBER")] = DEFAULT_PORT
    grpc_port: Annotated[
        int | None, _option(ACCESS, "Serve gRPC too, on this port.", min=0, max=65535, metavar="NUMBER")
    ] = None
    api_key_file: Annotated[Path | None, _file("Require the key in this file; or set OARLOCK_API_KEY.")] = None
    tls_cert: Annotated[Path | None, _file("Serve HTTPS with this PEM certificate chain.")] = None
    tls_key: Annotated[Path | None, _file("The certificate's private key, if in a file of its own.")] = None
    compat: Annotated[
        Literal["kserve-paddle"] | None, _option(ACCESS, "Answer as this server does, and take its arguments.")
    ] = None
    model_control: Annotated[bool, _option(ACCESS, "Let clients load and unload models.", "--model-control")] = False

    log_format: Annotated[Literal["text", "json"], _option(LOGS, "One line for each event, either way.")] = "text"
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], _option(LOGS, "info logs refused requests, debug all.")
    ] = "info"

    @property
    def is_kserve_paddle(self) -> bool:
        return self.compat == "kserve-paddle"

    def read_api_key(self) -> str | None:
        """The key is no option of its own, since any user of a machine can read a command line."""
        if self.api_key_file:
            source, key = str(self.api_key_file), self.api_key_file.read_text("utf-8-sig", errors="replace").strip()
        elif "OARLOCK_API_KEY" in os.environ:
            source, key = "OARLOCK_API_KEY", os.environ["OARLOCK_API_KEY"].strip()
        else:
            return None
        if not (key and key.isascii() and key.isprintable()):
            raise OarlockError(f"{source} must hold the API key as one line of ASCII text")
        return key
