"""One line for each event, on stderr, as text or JSON."""

import json
import logging
from datetime import UTC, datetime

log = logging.getLogger("oarlock")


def fields(**values: object) -> dict[str, object]:
    """Named values for a log call's `extra`."""
    return {"fields": values}


def printable(text: str) -> str:
    """Escape line breaks and terminal controls, so that text from a caller or a file cannot forge a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        values = dict(getattr(record, "fields", {}))
        if record.exc_info:
            values["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps({"time": time, "level": level, "message": message, **values})
        pairs = "".join(f" {name}={json.dumps(value, ensure_ascii=False)}" for name, value in values.items())
        return printable(f"{time} {level} {message}{pairs}")


def configure_logs(log_format: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(log_format == "json"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(level.upper())
