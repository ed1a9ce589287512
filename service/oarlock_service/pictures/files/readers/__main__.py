"""The child's life: open one file, and draw its pages until the server hangs up."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .confinement import confine, die_with_server, limit_cpu_time
from .limits import OverLimitError, UnreadableError
from .link import OUT_OF_MEMORY, Link, ServersFile
from .reader import Reader


def main(link: Link) -> None:
    die_with_server()
    job = link.receive()
    reader_type = _reader_type(job["pdf"])
    confine()
    reader = None
    with _job(link, job["cpu_seconds"], "the file"):
        reader = reader_type(ServersFile(link, job["length"]), job["max_pixels"], link.need)
        link.send(result={"pages": reader.pages})
    while reader:
        job = link.receive()
        with _job(link, job["cpu_seconds"], f"page {job['number']}" if reader.pages else "the picture"):
            _draw(link, reader, job["number"], job["text_layer"])
            link.send(result={})


def _reader_type(pdf: bool) -> type[Reader]:
    """Each kind of file pays only for the start of its own libraries."""
    if pdf:
        from .pdf import PdfReader

        return PdfReader
    from .raster import RasterReader

    return RasterReader


def _draw(link: Link, reader: Reader, number: int, text_layer: bool) -> None:
    drawing = reader.draw(number, text_layer)
    link.send(result={"size": drawing.size, "dpi": drawing.dpi, "text": drawing.text, "points": drawing.points})
    for piece in drawing.pixels:
        link.send_bytes(piece)


@contextmanager
def _job(link: Link, cpu_seconds: float, what: str) -> Iterator[None]:
    limit_cpu_time(cpu_seconds)
    try:
        yield
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    except UnreadableError as error:
        link.send(refusal=str(error), over_limit=isinstance(error, OverLimitError))
    except Exception as error:  # Decoders raise whatever the damage leads to.
        link.send(refusal=f"{what} is damaged: {error}", over_limit=False)


if __name__ == "__main__":
    # A copy, so that the server sees the socket close only when the process has ended.
    main(Link(socket.socket(fileno=os.dup(sys.stdin.fileno()))))
