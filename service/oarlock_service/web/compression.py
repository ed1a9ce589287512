"""gzip and deflate, in both directions."""

import re
import zlib
from collections.abc import Iterable

from oarlock.errors import InputError
from oarlock_service.errors import EncodingError, quote

_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


def reply_coding(accept_encoding: str) -> str | None:
    """Compress only for a client that singles out one coding, or refuses plain replies.

    HTTP libraries offer "gzip, deflate" unasked, and compressing a tensor takes longer than computing it.
    """
    offers = {
        name.strip(): weight for name, _, weight in (p.partition(";") for p in accept_encoding.lower().split(","))
    }
    refused = {name for name, weight in offers.items() if re.fullmatch(r"\s*q=0(\.0*)?\s*", weight)}
    if len(offers.keys() - refused) == 1 or "identity" in refused:
        return next((name for name in _WINDOW_BITS if name in offers.keys() - refused), None)
    return None


def compress(parts: Iterable[bytes | memoryview], coding: str) -> bytes:
    compressor = zlib.compressobj(level=1, wbits=_WINDOW_BITS[coding])
    return b"".join([*map(compressor.compress, parts), compressor.flush()])


class Inflater:
    """Decompresses in bounded steps, so that a small body cannot become a huge one unnoticed."""

    def __init__(self, coding: str) -> None:
        if coding not in _WINDOW_BITS:
            raise EncodingError(f"Content-Encoding {quote(coding)} is not supported; use gzip or deflate")
        self._coding = coding
        self._stream = zlib.decompressobj(_WINDOW_BITS[coding])
        self._pending = b""

    def feed(self, data: bytes) -> None:
        self._pending += data

    def take(self, limit: int) -> bytes:
        """Empty once all that was fed has come out."""
        while True:
            if self._stream.eof and self._pending:  # gzip allows several members, one after another
                self._stream = zlib.decompressobj(_WINDOW_BITS[self._coding])
            try:
                data = self._stream.decompress(self._pending, limit)
            except zlib.error as error:
                raise InputError(f"the body is not valid {self._coding} data: {error}") from None
            self._pending = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            if data or not self._pending:
                return data

    def finish(self) -> None:
        if not self._stream.eof:
            raise InputError(f"the body's {self._coding} data is cut short")
