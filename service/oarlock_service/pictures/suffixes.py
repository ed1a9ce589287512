"""Which files in a folder are taken for pictures and PDFs. A file itself is told by its contents."""

import re

_SUFFIX = re.compile(r"\.(a?png|avif|bmp|gif|hei[cf]|j2k|jfif|jp[2egx]|jpeg|p[bgnp]m|pdf|tiff?|webp)$", re.IGNORECASE)


def names_a_picture(name: str) -> bool:
    return not name.startswith(".") and _SUFFIX.search(name) is not None
