"""Byte counts as people write them."""

from pydantic import ByteSize, TypeAdapter

KIB, MIB, GIB = 2**10, 2**20, 2**30


def parse_size(text: str) -> int:
    """Read 2GiB, 500MB, a bare number of bytes, or Kubernetes' 2Gi. Raises ValueError."""
    return int(TypeAdapter(ByteSize).validate_python(text + "B" if text.endswith("i") else text))


def format_size(nbytes: int) -> str:
    return ByteSize(nbytes).human_readable(separator=" ").replace(".0 ", " ")
