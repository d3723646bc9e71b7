import html
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from recipes import curves, plots
from recipes.results import gather, ordered, read_table, write_table
from zoo.errors import InputError

SIZES = (4, 16, 64, 256)


def power_laws(factors, **columns):
    rows = [
        {"model": model, "train_size": size, "seed": seed, "mse": spread * factor / size**0.5}
        for model, factor in factors.items()
        for size in SIZES
        for seed, spread in enumerate((0.5, 2))
    ]
    return ordered(pd.DataFrame(rows).assign(status="finished", **columns))


@given(st.floats(0.3, 3))
def test_the_data_needed_to_match_the_twin_follows_the_power_law(factor):
    for match in curves.matches(power_laws({"unet": 1, "gca-unet": factor})):
        exact = match.size * factor**2
        assert match.needed == pytest.approx(min(max(exact, 4), 256))
        if not 3.99 < exact < 4.01 and not 255.9 < exact < 256.1:
            assert match.bound == ("at most" if exact < 4 else "more than" if exact > 256 else "")


@given(st.lists(st.floats(0.5, 2), min_size=5, max_size=5, unique=True))
def test_a_ratios_interval_is_welchs(errors):
    models = ["unet"] * 3 + ["gca-unet"] * 2
    table = pd.DataFrame({"model": models, "mse": errors, "train_size": 4, "status": "finished"})
    ours, theirs = np.log(errors[:3]), np.log(errors[3:])
    assume(min(ours.std(), theirs.std()) > 1e-3)
    interval = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    expected = np.exp([ours.mean() - theirs.mean(), *interval])
    assert curves.ratio(table, "unet", "gca-unet").loc[4].tolist() == pytest.approx(expected)


def test_a_failed_run_is_shown_and_does_not_flatter_its_curve(fieldzoo):
    table = power_laws({"unet": 1})
    table.loc[1, ["status", "mse"]] = ["diverged", float("nan")]
    write_table(table, Path("table.csv"))
    assert "[1 failed]" in fieldzoo("report", "table.csv", "--out=out").out
    assert "1 of 8 runs failed" in Path("out/report.html").read_text()


def test_a_spread_that_no_band_can_show_is_a_bar():
    table = power_laws({"unet": 1, "lone": 1, "lost": 1, "persistence": 3}, horizon=1)
    table = table[(table.model != "lone") | (table.train_size == 256)].assign(rollout_steps=1)
    table.loc[table.model == "lost", "status"] = "diverged"
    table.loc[(table.model == "unet") & (table.train_size == 16) & (table.seed == 1), "mse"] = 1e6
    axes = plots.curves_figure(table, {}, "").axes[0]
    drawn = [part.get_segments() for part in axes.collections if hasattr(part, "get_segments")]
    bars = [(*low, high[1]) for segments in drawn for low, high in segments]
    np.testing.assert_allclose(bars, [(4, 0.25, 1), (16, 0.125, 1e6), (256, 1 / 32, 1 / 8)])
    assert axes.get_ylim()[1] == pytest.approx(30)


@pytest.mark.parametrize(
    "name", ["<script>alert(1)</script>", "=1+1", "'a", "$\\x$", "[red]", "NA"]
)
def test_names_stay_text(fieldzoo, name):
    write_table(power_laws({name: 1}, remark="mine"), Path("table.csv"))
    assert name in fieldzoo("report", "table.csv", "--out=out").out
    assert set(read_table(Path("out/results.csv")).model) == {name}
    page = Path("out/report.html").read_text()
    assert "<script" not in page
    assert name in html.unescape(page)
    assert not pd.read_csv("out/results.csv", keep_default_na=False).model[0].startswith("=")


def test_data_that_differs_by_rounding_alone_is_merged(fieldzoo, waves):
    noise = 1 + np.random.default_rng(0).normal(size=waves().u.shape).astype("float32")
    stores = {
        "first": waves(),
        "rounded": waves().assign(u=lambda data: data.u.copy(data=np.nextafter(data.u.data, 99))),
        "less": waves().drop_vars("floor"),
        "noisy": waves().assign(u=lambda data: data.u.copy(data=data.u.data + 0.01 * noise)),
    }
    for name, data in stores.items():
        data.to_zarr(f"{name}.zarr", consolidated=False)
        words = "--model=resnet", "--network.width=2", "--steps=1", "--wandb=off"
        fieldzoo("fit", *words, f"--data={name}.zarr", f"--name={name}", f"--out={name}")
    fieldzoo("report", "first", "rounded", "--out=both")
    table = read_table(Path("both/results.csv"))
    assert list(table.model) == ["first", "rounded", "persistence", "mean"]
    fieldzoo("report", "both/results.csv", "rounded", "--out=again")
    pd.testing.assert_frame_equal(read_table(Path("again/results.csv")), table)
    for other in ("noisy", "less"):
        assert "different data" in fieldzoo("report", "first", other, "--out=no", status=2).err
    write_table(table.drop(columns="relative_l2_u"), Path("lost.csv"))
    assert len(gather([Path("lost.csv"), Path("rounded")])) == 4
    write_table(table[:1], Path("bare.csv"))
    assert "different data" in fieldzoo("report", "bare.csv", "rounded", status=2).err


def test_a_table_that_agrees_with_two_others_does_not_hide_their_difference(tmp_path):
    base = power_laws({"mean": 1})
    other = base.assign(mse=base.mse.where(base.train_size < 256, 9))
    for name, table in {"a": base[:2], "b": base, "c": other}.items():
        write_table(table.assign(benchmark=name), tmp_path / name)
    assert len(gather([tmp_path / name for name in "ac"])) == len(base)
    with pytest.raises(InputError, match="different data"):
        gather([tmp_path / name for name in "abc"])


def test_results_that_cannot_be_compared_are_not_merged(fieldzoo):
    write_table(power_laws({"unet": 1}, benchmark="a", run="x"), Path("a.csv"))
    write_table(power_laws({"resnet": 1}, benchmark="b"), Path("b.csv"))
    write_table(power_laws({"unet": 2}, benchmark="a", run="y"), Path("c.csv"))
    assert "different data" in fieldzoo("report", "a.csv", "b.csv", status=2).err
    assert "two different runs" in fieldzoo("report", "a.csv", "c.csv", status=2).err
    small, large = (power_laws({"unet": 1}, parameters=count) for count in (10, 20))
    write_table(pd.concat([small[:4], large[4:]]), Path("d.csv"))
    assert "differ in their parameters" in fieldzoo("report", "d.csv", status=2).err
    write_table(small.assign(status="Finished"), Path("e.csv"))
    assert "did you mean 'finished'" in fieldzoo("report", "e.csv", status=2).err
    Path("report.html").write_text("mine")
    assert "other results" in fieldzoo("report", "a.csv", "--out=.", status=2).err
