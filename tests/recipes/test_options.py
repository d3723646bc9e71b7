import math
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from recipes.options import parse_overrides, read_yaml
from recipes.yaml_text import dump_yaml, parse_yaml
from zoo import InputError


def bomb(first, link):
    """Each of nine levels refers nine times to the one before."""
    levels = [f"a{i}: &a{i} {link(', '.join([f'*a{i - 1}'] * 9))}" for i in range(1, 10)]
    return "\n".join([f"a0: &a0 {first}", *levels])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("1E-3", 0.001),
        ("-.5", -0.5),
        ("2.", 2.0),
        ("1e4", 10_000),
        ("2.5e5", 250_000),
        ("1e30", 1e30),
        (".inf", math.inf),
        ("10_000", 10_000),
        ("010", 10),
        ("08", 8),
        ("10:00:00:00", "10:00:00:00"),
        ("2024-01-02", "2024-01-02"),
        ("'1e-3'", "1e-3"),
        ("1.2.3", "1.2.3"),
        ("mes données/été 1.zarr", "mes données/été 1.zarr"),
        ("{a: }", {"a": None}),
    ],
)
def test_a_value_means_what_it_looks_like(text, value):
    for found in (parse_yaml(f"key: {text}", "file"), parse_overrides(["--key", text])):
        assert repr(found) == repr({"key": value})


@example("1e-3")
@example("08")
@given(st.text("019eE.-+_:x é", max_size=5) | st.floats(allow_nan=False) | st.integers())
def test_a_written_config_reads_back(value):
    assert parse_yaml(dump_yaml({"key": value}), "file") == {"key": value}


def test_a_merged_key_may_be_set_again():
    assert parse_yaml("a: &a {x: 1, y: x}\nb: {<<: *a, x: 2}", "file")["b"] == {"x": 2, "y": "x"}


FAULTS = {
    "repeated key": ("a:\n  b: 1\n  c: {b: 1}\n  'b': 2", "line 4: 'b' is already set in line 2"),
    "tab": ("a:\r\n\tb: 1", "line 2: it is indented with a tab"),
    "tab after spaces": ("a:\n  b: 1\n \tc: 1", "line 3: it is indented with a tab"),
    "open bracket": ("a: [1, 2\nb: 3", "line 2: .*expected ',' or ']'"),
    "no-break space": ("a: 1\nb:\u00a02\nc: 3", r"line 2 is 'b:\\xa02'"),
    "two documents": ("a: 1\n---\nb: 1", "single document"),
    "list": ("- a", "must hold keys"),
    "empty": ("", "must hold keys"),
    "control character": ("a: \0", "not valid YAML"),
    "UTF-16": ("a: 1".encode("utf-16"), "not UTF-8"),
    "Latin-1": ("a: é".encode("latin-1"), "not UTF-8"),
    "code": ("a: !!python/object/apply:os.getcwd []", "tag .* is not allowed"),
    "size": ("#" * 2**21, "limit of 1 MiB"),
    "long value": ("a: " + "x" * 5000, "limit of 4,096"),
    "depth": ("a: " + "[" * 33 + "]" * 33, "more than 32 levels"),
    "depth that would overflow the stack": ("a: " + "[" * 500_000, "nest"),
    "depth by aliases": (
        "\n".join(["a0: &a0 1", *(f"a{i + 1}: &a{i + 1} [*a{i}]" for i in range(40))]),
        "more than 32 levels",
    ),
    "aliases": (bomb("x", "[{}]".format), "expands to over the limit"),
    "merges": (bomb("{x: 1}", "{{<<: [{}]}}".format), "expands to over the limit"),
    "cycle": ("a: &a [*a]", r"\*a names no complete value"),
}


@pytest.mark.parametrize(("content", "reason"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, content, reason):
    path = tmp_path / "mine.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=rf"(?s)mine\.yaml.*{reason}"):
        read_yaml(path)


def test_a_config_from_windows_trains_on_a_path_with_spaces_and_accents(fieldzoo, store):
    shutil.copytree(store, "mes données/été 1.zarr")
    lines = [
        "network: {class_path: resnet, init_args: {blocks: 1, width: 2}}",
        "data:\r\n  init_args:\r\n    store:\tmes données/été 1.zarr\t# à moi",
        "model: {init_args: {learning_rate: 1e-3, gradient_clip: 1e1}}",
        "trainer: {max_steps: 2e0}",
        "wandb: {mode: off}",
    ]
    Path("réglage 1.yaml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    fieldzoo("fit", "--config", "réglage 1.yaml", "--out", "résultat 1")
    config = yaml.safe_load(Path("résultat 1/config.yaml").read_bytes())
    assert config["data"]["init_args"]["store"] == str(Path("mes données/été 1.zarr").absolute())
    assert config["model"]["init_args"]["learning_rate"] == 0.001
    assert config["trainer"]["max_steps"] == 2
