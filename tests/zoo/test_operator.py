import numpy as np
import pytest
import torch
import xarray as xr
from torch import nn

import zoo
from zoo import Axis, Fields, InputError, Normalisation, Operator, Upscaler, Variable

SCALES = Normalisation({"a": 2.0, "u": 10.0}, {"a": 4.0, "u": 3.0})


def fields(rows=5, columns=8, *, time_step=0.0):
    y = Axis("y", tuple(np.linspace(0, 2, rows)))
    x = Axis("x", tuple(np.linspace(0, 4, columns, endpoint=False)), "periodic")
    variables = (
        Variable("a", role="static"),
        Variable("u", role="moving" if time_step else "target"),
    )
    return Fields(variables, (y, x), time_step)


def inputs(rows=5, columns=8):
    y, x = (xr.DataArray(np.array(a.coordinates), dims=a.name) for a in fields(rows, columns).axes)
    return xr.Dataset({"a": y**2 + np.sin(np.pi * x / 2)}, {"y": y, "x": x})


class Anywhere(nn.Identity):
    any_resolution = True

    def differentiate(self, x, wanted):
        return {(): x} | {axes: torch.ones_like(x) for axes in wanted}


def test_an_operator_works_in_physical_units_by_name_and_in_any_layout():
    model = Operator(nn.Identity(), fields(), normalisation=SCALES)
    given = inputs().isel(y=slice(None, None, -1)).transpose("x", "y")
    expected = (given.a - 2) / 4 * 3 + 10
    xr.testing.assert_allclose(model.predict(given).u, expected.rename("u"))
    assert model(torch.full((3, 1, 5, 8), 6.0)).unique().tolist() == [13]


def test_only_a_network_for_any_resolution_serves_another_and_only_on_its_domain():
    finer = inputs(9, 12)
    with pytest.raises(InputError, match="valid on a 5×8 grid"):
        Operator(nn.Identity(), fields(), normalisation=SCALES).predict(finer)
    model = Operator(Anywhere(), fields(), normalisation=SCALES)
    np.testing.assert_allclose(model.predict(finer).u, (finer.a - 2) / 4 * 3 + 10, rtol=1e-6)
    with pytest.raises(InputError, match="spacing"):
        model.predict(finer.assign_coords(x=2 * finer.x))


def test_derivatives_are_per_unit_of_the_real_coordinates():
    model = Operator(Anywhere(), fields(), normalisation=SCALES)
    static = torch.full((1, 1, 5, 8), 6.0)
    found = model.differentiate(static[:, None][:, :0], static, [(0,), (1, 1)])
    assert {axes: value.mean().item() for axes, value in found.items()} == {
        (): 13,
        (0,): 3 / 2,
        (1, 1): 3 / 4**2,
    }


@pytest.mark.parametrize("name", ["srresnet", "fno"])
def test_an_upscaler_survives_saving_and_labels_the_fine_grid(name, tmp_path):
    torch.manual_seed(0)
    fine = fields(8, 8, time_step=0.5)
    model = Upscaler.create(name, fine, normalisation=SCALES, upscale=2, width=4).eval()
    zoo.save(model, tmp_path)
    coarse = inputs(8, 8).isel(y=slice(None, None, 2), x=slice(None, None, 2))
    coarse["u"] = coarse.a * xr.DataArray([1, 2, 3], {"time": [0, 1, 7]})
    found = zoo.load(tmp_path).predict(coarse)
    assert found.time.values.tolist() == [0, 1, 7]
    np.testing.assert_allclose(found.y, fine.axes[0].coordinates)
    last = [torch.tensor(v.values).float()[None, None] for v in (coarse.u[..., 2], coarse.a)]
    np.testing.assert_allclose(found.u[2], model(*last)[0, 0].detach(), atol=1e-4)
    xr.testing.assert_allclose(
        model.predict(coarse.isel(time=2, drop=True)).u, found.u.isel(time=2, drop=True), atol=1e-4
    )


def test_an_unrolled_stepper_is_the_rollout_of_a_plain_one():
    options = {"normalisation": SCALES, "history": 2}
    plain = zoo.Stepper.create("fno", fields(time_step=1), width=4, modes=2, **options)
    unrolled = zoo.Stepper(plain.network, plain.fields, horizon=3, unroll=True, **options)
    frames, static = torch.randn(2, 2, 1, 5, 8), torch.randn(2, 1, 5, 8)
    assert torch.equal(unrolled(frames, static), plain.rollout(frames, static, steps=3))
