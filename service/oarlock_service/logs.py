"""One line for each event, on stderr, as text or JSON."""

import json
import logging
import os
import sys
from contextlib import suppress
from datetime import UTC, datetime

log = logging.getLogger("oarlock")


def fields(**values: object) -> dict[str, object]:
    """Named values for a log call's `extra`."""
    return {"fields": values}


def printable(text: str) -> str:
    """Escape line breaks and terminal controls, so that text from a caller or a file cannot forge a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def write_line(text: str, descriptor: int = 1) -> None:
    """Unbuffered, and lost if the disk is full or the reader has gone: that is no reason to stop serving."""
    data = (text + "\n").encode(errors="backslashreplace")
    with suppress(OSError):
        while data:
            data = data[os.write(descriptor, data) :]


class _Handler(logging.Handler):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def emit(self, record: logging.LogRecord) -> None:
        write_line(self.format(record), sys.stderr.fileno())

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        values = dict(getattr(record, "fields", {}))
        if record.exc_info:
            values["traceback"] = logging.Formatter().formatException(record.exc_info)
        if self._as_json:
            return json.dumps({"time": time, "level": level, "message": message, **values})
        pairs = "".join(f" {name}={json.dumps(value, ensure_ascii=False)}" for name, value in values.items())
        return printable(f"{time} {level} {message}{pairs}")


def configure_logs(log_format: str, level: str) -> None:
    logging.basicConfig(handlers=[_Handler(log_format == "json")], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(level.upper())
