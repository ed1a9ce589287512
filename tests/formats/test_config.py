import pytest

from oarlock.errors import ModelError
from oarlock.formats.config import Config, read_config

TEXT = "outputs: [prob]\nmax_batch_size: 8\ntask: classification\nlabels: [no, 010, café]\nthreshold: 1e-3\n"
EXPECTED = Config(
    ("prob",),
    others={"max_batch_size": "8", "task": "classification", "labels": ["no", "010", "café"], "threshold": "1e-3"},
)


def read(folder, content):
    (folder / "oarlock.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_config(folder)


def test_no_file_and_no_content_give_the_defaults(tmp_path):
    assert read_config(tmp_path) == Config()
    for content in ("", "# nothing yet\n", "---\n", "outputs:\nthreshold: null\n"):
        assert read(tmp_path, content) == Config()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    assert read(tmp_path, TEXT.replace("\n", newline).encode(encoding)) == EXPECTED


def test_one_output_needs_no_brackets(tmp_path):
    assert read(tmp_path, "outputs: prob").outputs == ("prob",)


ALIAS_BOMB = "outputs:\n- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("output: [a]", "unknown key 'output'; did you mean outputs"),
        ("min_subgraph_size: many", "min_subgraph_size must be a number from 1 to 100000, not 'many'"),
        ("min_subgraph_size: 2.5", "a whole number"),
        ("engine: steam", "engine must be one of native, "),
        ("task: ocr\ntask: detection", "line 2: .* 'task' stands twice"),
        ("outputs: [a", "not valid YAML"),
        ("outputs:\n\t- a", "line 2: not valid YAML"),
        ("task:ocr", "expected lines of the form"),
        ("outputs: &a [*a]", "recursive"),
        ("labels: [café]".encode("cp1252"), "not UTF-8"),
        pytest.param("outputs:\n" + "- " * 100_000, "nested deeper", id="deep"),
        pytest.param("#" * (5 << 20), "larger than the limit", id="large"),
        pytest.param(ALIAS_BOMB, "outputs must be a list of names", id="aliases"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, content, cause):
    with pytest.raises(ModelError, match=rf"oarlock\.yaml.*{cause}") as caught:
        read(tmp_path, content)
    assert len(str(caught.value)) < 600


def test_tags_build_no_objects(tmp_path):
    assert read(tmp_path, "outputs: !!python/object/apply:str.upper [a]").outputs == ("a",)
