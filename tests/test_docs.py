import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_python_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})


def test_the_yaml_of_the_docs_is_accepted(fieldzoo, store):
    Path("water.zarr").symlink_to(store)
    Path("config.yaml").write_text(blocks(ROOT / "docs/training.md", "yaml")[0])
    printed = fieldzoo("fit", "--config=config.yaml", "--data.train_size=4", "--print_config")
    assert "name: wide-gca" in printed.out
    Path("mine.yaml").write_text(blocks(ROOT / "docs/recipes.md", "yaml")[0])
    assert "15 runs" in fieldzoo("run", "mine.yaml", "--dry-run").out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]


def test_the_files_that_extend_the_zoo_work_together(tmp_path):
    page = ROOT / "docs/extending.md"
    for package in ("zoo", "datamodules", "recipes"):
        shutil.copytree(ROOT / package, tmp_path / package)
    network, solver = blocks(page, "python")
    (tmp_path / "dilated.py").write_text(network, "utf-8")
    (tmp_path / "zoo/convolutional/dilated.py").write_text(network, "utf-8")
    (tmp_path / "datamodules/solvers/advection.py").write_text(solver, "utf-8")
    (tmp_path / "recipes/ring.yaml").write_text(blocks(page, "yaml")[0], "utf-8")
    with (tmp_path / "zoo/registry.py").open("a") as registry:
        line = re.search(r'`("dilated": .*?)`', page.read_text("utf-8"))[1]
        registry.write(f"_ARCHITECTURES |= {{{line}}}")
    with (tmp_path / "datamodules/solvers/__init__.py").open("a") as solvers:
        solvers.write("from .advection import Advection\nSOLVERS['advection'] = Advection")
    command = (
        "run ring --models dilated,dilated.Dilated --sizes 8 --devices 1 --wandb off --out out"
    )
    subprocess.run([sys.executable, "-m", "recipes", *command.split()], cwd=tmp_path, check=True)
    errors = pd.read_csv(tmp_path / "out/results.csv").set_index("model").mse
    assert errors["dilated"] == errors["dilated.Dilated"] < errors["persistence"] / 10
