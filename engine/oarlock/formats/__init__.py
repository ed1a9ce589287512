"""Reads a model's folder, in any of Paddle's formats, into a Program. Nothing outside knows a Paddle spelling."""

from pathlib import Path

from oarlock.formats.config import read_config
from oarlock.formats.files import find_program, is_model_folder, read_program_file
from oarlock.formats.lowering.program import lower_program
from oarlock.formats.outputs import choose_outputs
from oarlock.formats.parameters import read_parameters
from oarlock.formats.pir import parse_pir
from oarlock.formats.program_desc import parse_program_desc
from oarlock.program.graph import Program

__all__ = ["is_model_folder", "read_program"]


def read_program(folder: Path | str) -> Program:
    """The program as it was saved. What cannot be lowered stands in it as Unsupported ops, which pruning may remove."""
    path = find_program(Path(folder))
    requested = read_config(folder).outputs
    source = (parse_pir if path.suffix == ".json" else parse_program_desc)(path, read_program_file(path))
    outputs = choose_outputs(source, requested)
    return lower_program(source, read_parameters(source), outputs, optional_inputs=bool(requested))
