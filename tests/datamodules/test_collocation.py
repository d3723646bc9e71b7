import itertools
import json

import numpy as np
import pytest
import torch
import xarray as xr

from datamodules import collocation
from datamodules.collocation import TRAIN, VALIDATION, Collocation
from datamodules.problems import Dirichlet, Domain, Problem, ball
from zoo import InputError


class Plate(Problem):
    domain = Domain(x=(0, 1), y=(0, 1), holes={"hole": ball(0.2, x=0.5, y=0.5)})
    outputs = ("u", "v")

    def residual(self, at):
        return at.u - at.v

    def conditions(self):
        return {"edge": Dirichlet(u=0)}


class Known(Plate):
    def reference(self, at):
        return {"u": 3 + 0 * at.x}


def constant(data, *values):
    model = data.solution("mlp", width=2, depth=1)
    model.network.last.weight.data.zero_()
    model.network.last.bias.data = torch.tensor(values)
    return model


def first_points(data, count):
    return [batch.rows["pde"] for batch in itertools.islice(data.train_dataloader(), count)]


def test_points_follow_from_the_seed_and_the_step():
    steps = first_points(Collocation("wave", points=16), 4)
    assert len(torch.cat(steps).unique(dim=0)) == 64
    resumed = Collocation("wave", points=16)
    resumed.train_dataloader().load_state_dict({"step": 3})
    assert first_points(resumed, 1)[0].equal(steps[3])
    assert not first_points(Collocation("wave", points=16, seed=1), 1)[0].equal(steps[0])
    for every, changes in [(2, [False, True, False]), (0, [False] * 3)]:
        steps = first_points(Collocation("wave", points=16, resample_every=every), 4)
        assert [not a.equal(b) for a, b in itertools.pairwise(steps)] == changes


def test_ranks_get_different_points_that_make_up_the_whole(monkeypatch):
    data, shares = Collocation("wave", points=7), []
    whole = data.draw(TRAIN, 5).rows["pde"]
    for rank in range(3):
        monkeypatch.setattr(collocation, "rank_and_ranks", lambda rank=rank: (rank, 3))
        shares += data.draw(TRAIN, 5).rows["pde"].tolist()
    assert sorted(shares) == sorted(whole.tolist())


def test_scores_and_pictures_of_a_constant():
    data = Collocation(Known())
    model = constant(data, 2.0, 7.0)
    expected = {"mse": 1, "relative_l2": 1 / 3, "relative_l2_u": 1 / 3}
    residuals = {"residual_pde": 5, "residual_edge": 2}
    assert data.score(model) == pytest.approx(expected | residuals)
    assert Collocation(Plate()).score(model) == pytest.approx(residuals)
    picture = data.picture(model)
    assert list(picture) == ["u", "v", "u_reference"]
    assert picture.v.isnull().mean() == pytest.approx(np.pi * 0.2**2, rel=0.05)
    assert picture.v.sel(x=0, y=1) == 7


def test_observations_of_any_format_are_the_same_and_gaps_count_for_nothing(tmp_path):
    table = {"y": [0.1, 0.9, 0.1, 0.9], "x": [0, 0, 1, 1], "u": [1, np.nan, 3, 4], "v": [7] * 4}
    (tmp_path / "a.csv").write_text("y, x, u, v\n.1,0,1,7\n.9,0,,7\n.1,1,3,7\n.9,1,4,7\n")
    np.savez(tmp_path / "a.npz", **table)
    gridded = xr.Dataset(
        {"u": (("y", "x"), [[1, 3], [np.nan, 4]]), "v": 7}, coords={"y": [0.1, 0.9], "x": [0, 1]}
    )
    gridded.to_zarr(tmp_path / "a.zarr", consolidated=False)
    identities = set()
    for source in [table, gridded, *(tmp_path / f"a.{kind}" for kind in ("csv", "npz", "zarr"))]:
        data = Collocation(Plate(), observations=source, physics=False)
        expected = {"residual_observed_u": (6 / 4) ** 0.5, "residual_observed_v": 0}
        assert data.score(constant(data, 2.0, 7.0)) == pytest.approx(expected)
        identities.add(json.dumps(data.identity()))
    assert len(identities) == 1
    other = Collocation(Plate(), observations=table | {"v": [8] * 4})
    assert json.dumps(other.identity()) not in identities


def test_simulated_observations_have_their_noise_and_some_are_held_out():
    data = Collocation("helmholtz", observations=2000, noise=0.1, counts={"observed": 50})
    train, held = data.observed[TRAIN], data.draw(VALIDATION, 0).rows["observed"]
    assert (len(train), len(held), len(torch.cat([train, held]).unique(dim=0))) == (1800, 200, 2000)
    x, y, u = train.unbind(1)
    error = u - (torch.pi * x).sin() * (4 * torch.pi * y).sin()
    assert error.std() == pytest.approx(0.05, rel=0.05)
    first, second = (data.draw(TRAIN, step).rows["observed"] for step in (0, 1))
    assert len(first) == 50
    assert not first.equal(second)


@pytest.mark.parametrize(
    ("problem", "arguments", "message"),
    [
        ("burger", {}, "did you mean 'burgers'"),
        ("torch.nn.Linear", {}, "not a subclass of Problem"),
        ("nowhere.Thing", {}, "cannot import"),
        (Plate, {}, "instance of Problem"),
        (Problem(), {}, "needs a domain"),
        (type("Twice", (Plate,), {"outputs": ("x",)})(), {}, "more than one"),
        ("burgers", {"settings": {"viscocity": 1}}, "did you mean 'viscosity'"),
        ("burgers", {"settings": {"viscosity": "low"}}, "do not suit"),
        ("burgers", {"settings": {"guess": 1}}, "needs observations"),
        ("burgers", {"counts": {"intial": 4}}, "did you mean 'initial'"),
        ("burgers", {"points": 0}, "points of pde"),
        ("burgers", {"physics": False}, "nothing to train on"),
        ("burgers", {"observations": "absent.csv"}, "no observations at"),
        ("burgers", {"observations": {"x": [0], "u": [0]}}, "have no 't'"),
        ("burgers", {"observations": {"x": [0], "t": [0]}}, "no value of u"),
        ("burgers", {"observations": {"x": [0], "t": [2], "u": [0]}}, "outside the domain"),
        ("burgers", {"observations": {"x": [0, 1], "t": [0], "u": [0] * 3}}, "equally many"),
        (Plate(), {"observations": 10}, "no reference"),
    ],
)
def test_mistakes_are_named(problem, arguments, message):
    with pytest.raises(InputError, match=message):
        Collocation(problem, **arguments)


def test_a_logarithmic_parameter_is_spread_evenly_over_its_decade():
    peclet = Collocation("heat-sink", points=1000).draw(TRAIN, 0).rows["pde"][:, 3]
    quartiles = np.quantile(peclet, [0, 0.25, 0.5, 1])
    assert quartiles == pytest.approx([5, 5 * 10**0.25, 5 * 10**0.5, 50], rel=0.01)
