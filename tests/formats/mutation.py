"""Loads damaged copies of the recorded models, under a cap on memory and time, and prints each that fails badly.

    python -m tests.formats.mutation FIRST_SEED COUNT

Flipped bytes mostly stop at the parser, so most mutations keep the file well formed and change what it says.
"""

import faulthandler
import json
import random
import resource
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from oarlock.backends import select_backend
from oarlock.errors import InputError, ModelError
from oarlock.formats import schema
from oarlock.loading import load_executor
from oarlock.runtime.pool import POOL
from tests.cases.recordings import recordings

MEMORY_CAP, POOL_LIMIT, SECONDS_PER_MODEL = 4 << 30, 128 << 20, 30
INTEGERS = [0, 1, -1, 2, -2, 3, 5, 7, 64, -100, 2**15, 2**31 - 1, -(2**31)]
FLOATS = [0.0, -1.0, 0.5, 1e-30, 1e9, 3e38, float("inf"), float("nan")]


def damage_bytes(content, chance):
    damaged, at = bytearray(content), chance.randrange(len(content) or 1)
    match chance.randrange(4):
        case 0:
            del damaged[at:]
        case 1:
            del damaged[at : at + chance.randint(1, 8)]
        case 2:
            damaged[at : at + 8] = b"\xff" * 7 + b"\x7f"
        case _:
            damaged[at : at + 1] = chance.randbytes(1)
    return bytes(damaged)


def damage_program_desc(content, chance):
    """Change one field, or repeat or drop one item of a list. Texts become other texts of the same field."""
    program, places = schema.ProgramDesc.FromString(content), []

    def visit(message):
        for field, value in message.ListFields():
            places.append((message, field, value))
            if field.message_type:
                for inner in [value] if hasattr(value, "ListFields") else value:
                    visit(inner)

    visit(program)
    kind = chance.choice(sorted({field.full_name for _, field, _ in places}))
    places = [place for place in places if place[1].full_name == kind]
    message, field, value = chance.choice(places)

    def other(old):
        if isinstance(old, bytes):
            sibling = chance.choice(places)[2]
            return sibling if isinstance(sibling, bytes) else chance.choice(sibling)
        return not old if isinstance(old, bool) else chance.choice(INTEGERS if isinstance(old, int) else FLOATS)

    if isinstance(value, int | float | bytes):
        setattr(message, field.name, other(value))
    elif hasattr(value, "ListFields"):
        message.ClearField(field.name)
    else:
        damage_list(value, chance, None if field.message_type else other)
    return program.SerializeToString()


def damage_pir(content, chance):
    document, places = json.loads(content), []

    def visit(node, path):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            kind = f"{path.rpartition('/')[2]}/{key}" if isinstance(key, str) else f"{path}[]"
            if key != "OA":
                places.append((kind, node, key))
                if isinstance(value, dict | list):
                    visit(value, kind)

    visit(document, "")
    # Operands and attributes are where a change gets past the reader.
    kind = chance.choice([*sorted({place[0] for place in places}), *["I[]/%", "AT/D", "D[]/D", "ops[]/#"] * 10])
    places = [place for place in places if place[0] == kind] or places
    _, node, key = chance.choice(places)
    value, (_, sibling, its_key) = node[key], chance.choice(places)
    if isinstance(value, list) and value:
        damage_list(value, chance, lambda old: chance.choice(INTEGERS))
    elif isinstance(value, int | float) and key != "%":
        node[key] = chance.choice(INTEGERS if isinstance(value, int) else FLOATS)
    else:
        node[key] = json.loads(json.dumps(sibling[its_key])) if chance.random() < 0.9 else None
    return json.dumps(document).encode()


def damage_list(items, chance, other):
    at = chance.randrange(len(items))
    if other and chance.random() < 0.6:
        items[at] = other(items[at])
    elif chance.random() < 0.5:
        del items[at]
    else:
        items.append(items[at])


def try_seed(seed, folder):
    """Whether the damaged model loaded. Anything but a refusal is raised."""
    chance = random.Random(seed)
    recording = chance.choice(list(recordings().values()))
    print(f"seed {seed}, {recording.name}", file=sys.stderr, flush=True)
    files = sorted(recording.write_model(folder).iterdir())
    if chance.random() < 0.15:
        path, damage = chance.choice(files), damage_bytes
    else:
        path = next(path for path in files if path.suffix in (".json", ".pdmodel") or path.name == "__model__")
        damage = damage_pir if path.suffix == ".json" else damage_program_desc
    path.write_bytes(damage(path.read_bytes(), chance))
    try:
        executor = load_executor(folder, select_backend(chance.choice(["cpu", "cpu", "reference"])))
    except ModelError as error:
        assert str(folder) in str(error), "the message names no file"
        return False
    with closing(executor), suppress(InputError):
        executor.execute(executor.prepare(next(recording.runs())[0]), max_loop_steps=20)
    return True


def main(first, count):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    POOL.set_limits(host=POOL_LIMIT, device=None)
    faulthandler.enable()
    outcomes = Counter(loaded=0, refused=0, failed=0)
    for seed in range(first, first + count):
        faulthandler.dump_traceback_later(SECONDS_PER_MODEL, exit=True)
        with tempfile.TemporaryDirectory() as folder:
            try:
                outcomes["loaded" if try_seed(seed, Path(folder)) else "refused"] += 1
            except Exception:
                traceback.print_exc()
                outcomes["failed"] += 1
    print(json.dumps(outcomes))
    return outcomes["failed"]


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])) > 0)
