"""Reads a model's folder, in any of Paddle's formats, into a Program. Nothing outside knows a Paddle spelling."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from oarlock.errors import ModelError
from oarlock.formats.files import check_parameter_file, find_program, read_program_file
from oarlock.formats.lowering.program import lower_program
from oarlock.formats.outputs import choose_outputs
from oarlock.formats.parameters import read_parameters
from oarlock.formats.pir import parse_pir
from oarlock.formats.program_desc import parse_program_desc
from oarlock.formats.refusal import refuse_unknown_ops
from oarlock.program.graph import Program


def read_program(folder: Path | str, requested: tuple[str, ...] = ()) -> Program:
    """The program as it was saved. What cannot be lowered stands in it as Unsupported ops, which pruning may remove."""
    path = find_program(Path(folder))
    with _also(lambda: check_parameter_file(path)):
        source = (parse_pir if path.suffix == ".json" else parse_program_desc)(path, read_program_file(path))
        outputs = choose_outputs(source, requested)
    with _also(lambda: refuse_unknown_ops(source, outputs)):
        parameters = read_parameters(source)
    return lower_program(source, parameters, outputs, optional_inputs=bool(requested))


@contextmanager
def _also(check: Callable[[], None]) -> Iterator[None]:
    """If the body fails, run `check` too and report both faults, to spare the user a second attempt."""
    try:
        yield
    except ModelError as first:
        try:
            check()
        except ModelError as second:
            raise ModelError(f"{first}\n{second}") from None
        raise
