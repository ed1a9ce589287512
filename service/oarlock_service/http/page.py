"""The page that a browser gets at the root."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files

from fastapi import Response
from fastapi.responses import HTMLResponse


def html_page() -> Response:
    text, policy = _page_and_policy()
    return HTMLResponse(text, headers={"content-security-policy": policy, "vary": "accept"})


@cache
def _page_and_policy() -> tuple[str, str]:
    """The browser may run the page's own script and style, and talk to this server. Nothing else."""
    text = files(__package__).joinpath("page.html").read_text("utf-8")
    own = [
        f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
        for tag, content in re.findall(r"<(script|style)>(.*?)</\1>", text, re.DOTALL)
    ]
    return text, "; ".join(["default-src 'none'", *own, "connect-src 'self'", "img-src blob: data:"])
