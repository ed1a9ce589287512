"""gzip and deflate, in both directions."""

import re
import zlib
from collections.abc import AsyncIterator, Iterator

from oarlock import InputError
from oarlock_service.errors import EncodingError, quote
from oarlock_service.http.pacing import PIECE
from oarlock_service.http.replies import Part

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


async def compressed(pieces: AsyncIterator[Part], coding: str) -> AsyncIterator[Part]:
    compressor = zlib.compressobj(level=1, wbits=_WINDOW_BITS[coding])
    async for piece in pieces:
        yield compressor.compress(piece)
    yield compressor.flush()


class Inflater:
    """Decompresses in bounded steps, so that a small body cannot become a huge one unnoticed."""

    def __init__(self, coding: str) -> None:
        if coding not in _WINDOW_BITS:
            raise EncodingError(f"Content-Encoding {quote(coding)} is not supported; use gzip or deflate")
        self._coding = coding
        self._stream = zlib.decompressobj(_WINDOW_BITS[coding])

    def inflate(self, data: bytes) -> Iterator[bytes]:
        piece = b""
        while data or (len(piece) == PIECE and not self._stream.eof):
            if self._stream.eof:  # gzip allows several members, one after another
                self._stream = zlib.decompressobj(_WINDOW_BITS[self._coding])
            try:
                piece = self._stream.decompress(data, PIECE)
            except zlib.error as error:
                raise InputError(f"the body is not valid {self._coding} data: {error}") from None
            data = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            yield piece

    def finish(self) -> None:
        if not self._stream.eof:
            raise InputError(f"the body's {self._coding} data is cut short")
