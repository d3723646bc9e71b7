import numpy as np
import pytest
import torch
import xarray as xr

import zoo
from zoo.jets import laplacian
from zoo.solution import Solution

RANGES = {"inputs": {"x": (0.1, 3.0), "t": (-20, 5)}, "outputs": {"u": (280, 300), "v": (-1, 3)}}


def solution(**arguments):
    torch.manual_seed(0)
    return Solution.create("mlp", **RANGES, width=6, depth=2, **arguments).double()


def test_the_ranges_of_the_inputs_map_onto_those_of_the_outputs():
    identity = torch.nn.Linear(2, 2, bias=False).double()
    torch.nn.init.eye_(identity.weight)
    points = torch.tensor([[0.1, 5], [3.0, -20], [1.55, -7.5]], dtype=torch.float64)
    expected = torch.tensor([[280, 3], [300, -1], [290, 1]], dtype=torch.float64)
    torch.testing.assert_close(Solution(identity, **RANGES)(points), expected, atol=1e-13, rtol=0)


def test_derivatives_are_in_physical_units():
    model, point = solution(), torch.tensor([0.7, -3.0], dtype=torch.float64)
    found = model.derivatives(point[None], [(), (1,), (0, 0), (0, 1), laplacian(0, 1)])
    hessian = torch.func.jacrev(torch.func.jacrev(model))(point)
    torch.testing.assert_close(found[()][0], model(point))
    torch.testing.assert_close(found[(1,)][0], torch.func.jacrev(model)(point)[:, 1])
    torch.testing.assert_close(found[0, 0][0], hessian[:, 0, 0])
    torch.testing.assert_close(found[0, 1][0], hessian[:, 0, 1])
    torch.testing.assert_close(found[laplacian(0, 1)][0], hessian[:, 0, 0] + hessian[:, 1, 1])


def test_a_saved_solution_keeps_every_digit_and_its_unknowns(tmp_path):
    model = solution(unknowns={"nu": -0.3, "shift": 0})
    model.fitted.data = torch.tensor([np.log(2), 0.25], dtype=torch.float64)
    model.network.last.weight.data /= 3
    zoo.save(model, tmp_path)
    loaded = zoo.load(tmp_path)
    assert loaded.predict(loaded.example()).identical(model.predict(model.example()))
    unknowns = {name: value.item() for name, value in loaded.unknowns.items()}
    assert unknowns == pytest.approx({"nu": -0.6, "shift": 0.25})


def test_predict_matches_inputs_by_name_on_grids_and_scattered_points():
    model = solution()
    expected = model(torch.tensor([[2.0, -1.0], [1.0, 4.0]]))[:, 1].tolist()
    grid = model.predict(xr.Dataset(coords={"t": [-1, 0, 4], "x": [2.0, 1.0]}))
    assert [grid.v.sel(x=2, t=-1), grid.v.sel(x=1, t=4)] == pytest.approx(expected)
    scattered = model.predict(xr.Dataset({"t": ("probe", [-1, 4]), "x": ("probe", [2.0, 1.0])}))
    assert scattered.v.values == pytest.approx(expected)
    assert model.predict(xr.Dataset({"x": 2.0, "t": -1})).v == pytest.approx(expected[0])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: solution().predict(xr.Dataset({"x": 1.0})), "has no t"),
        (lambda: solution().predict(xr.Dataset({"x": 1.0, "t": np.nan})), "'t' must hold finite"),
        (lambda: solution()(torch.zeros(4, 1)), "must hold x, t"),
        (lambda: Solution(torch.nn.Linear(2, 1), **RANGES)(torch.zeros(2)), "return 2 values"),
        (lambda: Solution.create("unet", **RANGES), "not a coordinate network"),
        (lambda: Solution.create("mlp", **RANGES | {"inputs": {"x": (1, 1)}}), "range of x"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(zoo.InputError, match=message):
        mistake()


def test_a_logarithmic_input_stays_so_when_saved(tmp_path):
    plain, model = solution(), solution(logarithmic=["x"])
    zoo.save(model, tmp_path)
    middle = torch.tensor([[0.3**0.5, 1.0]], dtype=torch.float64)
    found = zoo.load(tmp_path).derivatives(middle, [(0,)])
    expected = plain.derivatives(middle.new_tensor([[1.55, 1.0]]), [(0,)])
    torch.testing.assert_close(found[()], expected[()])
    torch.testing.assert_close(found[(0,)], expected[(0,)] * 2.9 / np.log(30) / 0.3**0.5)
    with pytest.raises(zoo.InputError, match="t is logarithmic"):
        solution(logarithmic=["t"])
