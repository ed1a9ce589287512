"""The page that a browser gets at the root."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from fastapi import Response
from fastapi.responses import HTMLResponse

_PARTS = {"style": "page.css", "script": "page.js"}


def html_page() -> Response:
    text, policy = _page_and_policy()
    return HTMLResponse(text, headers={"content-security-policy": policy, "vary": "accept"})


@cache
def _page_and_policy() -> tuple[str, str]:
    """It goes as one file. The browser may run its own script and style, and talk to this server. Nothing else."""
    text, allowed = _read("page.html"), ["default-src 'none'", "connect-src 'self'", "img-src blob: data:"]
    for tag, name in _PARTS.items():
        text = text.replace(f"<{tag}></{tag}>", f"<{tag}>{(content := _read(name))}</{tag}>")
        allowed.append(f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'")
    return text, "; ".join(allowed)


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
