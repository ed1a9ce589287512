"""Where compiled kernels and engines are kept between starts."""

import os
from pathlib import Path


def cache_folder(kind: str) -> Path:
    # Unlike pathlib's, this `expanduser` does not raise for a user who has no home.
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(home, "oarlock", kind)
