import subprocess
import sys

import numpy as np
import pytest
import torch
import xarray as xr
from torch import nn

import zoo
from zoo import labelled
from zoo.normalisation import Moments


class Shift(nn.Module):
    """The exact model of the drifting waves, for two frames of three variables."""

    def forward(self, x):
        return x[:, 3:6].roll(1, dims=-1)


def stepper_for(dataset, network=None, **arguments):
    fields = labelled.describe(dataset)
    frames, static = labelled.to_tensors(dataset, fields)
    moments = Moments(fields.moving + fields.static)
    moments.add(torch.cat([frames[:, 0], static], dim=1))
    options = {"history": 2, "normalisation": moments.normalisation()}
    if isinstance(network, str):
        return zoo.Stepper.create(network, fields, **options, **arguments)
    return zoo.Stepper(network or Shift(), fields, **options)


def test_an_exact_network_forecasts_the_true_future_in_physical_units(waves):
    data = waves(samples=3)
    forecast = stepper_for(data).predict(data.isel(time=slice(3)), steps=3)
    future = data[["heat", "u", "v"]].isel(time=slice(3, 6))
    xr.testing.assert_allclose(forecast, future, atol=1e-4)
    assert forecast.heat.units == "K"


def test_a_model_of_two_frames_at_a_time_rolls_out_any_number(waves):
    class ShiftTwice(nn.Module):
        def forward(self, x):
            return torch.cat([x[:, 3:6].roll(cells, dims=-1) for cells in (1, 2)], dim=1)

    data = waves(samples=3, frames=7)
    one = stepper_for(data)
    two = zoo.Stepper(
        ShiftTwice(), one.fields, history=2, horizon=2, normalisation=one.normalisation
    )
    forecast = two.predict(data.isel(time=slice(2)), steps=5)
    xr.testing.assert_allclose(forecast, data[list(forecast)].isel(time=slice(2, 7)), atol=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.transpose("x", "time", "y", "sample"),
        lambda data: data.isel(y=slice(None, None, -1)),
        lambda data: data.roll(x=3, roll_coords=True),
        lambda data: data.isel(sample=1),
        lambda data: data.assign_coords(time=np.datetime64("2020-01-01", "ns") + hours(data)),
        lambda data: data.assign_coords(time=("time", data.time.values / 24, {"units": "days"})),
    ],
)
def test_the_same_physics_laid_out_another_way_gives_the_same_forecast(waves, change):
    data = waves(samples=3)
    model = stepper_for(data, "gca-unet", width=2, multipliers=[1, 2], blocks=1)
    past = data.isel(time=slice(3))
    expected = change(model.predict(past, steps=2))
    xr.testing.assert_allclose(model.predict(change(past), steps=2), expected, atol=1e-4)


def hours(data):
    return data.time.values.astype("timedelta64[h]")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda data: data.drop_vars("floor"), "needs the variable 'floor'"),
        (lambda data: data.isel(time=slice(None, None, 2)), "steps by 6 hours.*12 hours apart"),
        (lambda data: data.isel(time=[0, 1, 3]), "even steps"),
        (lambda data: data.isel(time=[0]), "needs 2 frames"),
        (lambda data: data.isel(time=0), "needs a 'time' dimension"),
        (lambda data: data.isel(x=slice(4)), "6×8 grid.*6×4"),
        (lambda data: data.assign_coords(y=data.y * 2), "spacing of 0.5 along 'y'"),
        (lambda data: data.rename(x="lon"), "axis 'x'"),
        (lambda data: data.assign(heat=data.heat.assign_attrs(units="°C")), "'K', not in '°C'"),
        (lambda data: data.assign(u=data.u.where(data.sample != 2)), "'u'.*sample 2"),
    ],
)
def test_data_that_the_model_cannot_serve_is_refused_with_the_reason(waves, change, reason):
    data = waves(samples=3)
    with pytest.raises(zoo.InputError, match=reason):
        stepper_for(data).predict(change(data))


@pytest.mark.parametrize(
    "name", [name for name in zoo.list_models() if name.split("-")[-1] in ("unet", "resnet")]
)
def test_every_network_takes_the_boundaries_and_listens_to_every_input(waves, name):
    data = waves(samples=2, shape=(5, 8)).assign(salt=lambda data: data.heat**2)
    shape = {"multipliers": [1, 2]} if "unet" in name else {}
    model = stepper_for(data, name, width=2, blocks=1, **shape)
    frames, static = labelled.to_tensors(data.isel(time=slice(2)), model.fields)
    output = model(frames.requires_grad_(), static.requires_grad_())
    assert output.shape == (2, 1, 4, 5, 8)
    rolled = model(frames.roll(2, -1), static.roll(2, -1))
    torch.testing.assert_close(rolled, output.roll(2, -1), rtol=1e-4, atol=1e-3)
    output.sum().backward()
    assert (frames.grad.abs().sum((0, 3, 4)) > 0).all()
    assert (static.grad.abs().sum((0, 2, 3)) > 0).all()


def test_physical_values_do_not_pass_through_bfloat16(waves):
    data = waves(samples=2)
    data["heat"] = data.heat + 1e4
    network = nn.Conv2d(8, 3, 1)
    model = stepper_for(data, network)
    inputs = labelled.to_tensors(data.isel(time=slice(2)), model.fields)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = model(*inputs)
    torch.testing.assert_close(mixed, model(*inputs), rtol=0, atol=0.5)


def test_moments_match_numpy_and_a_vector_shares_one_scale(waves):
    data = waves().assign(heat=lambda data: data.heat + 1e5, still=lambda data: 0 * data.heat + 7)
    fields = labelled.describe(data)
    moments = Moments(fields.moving)
    for frames in labelled.to_tensors(data, fields)[0]:
        moments.add(frames)
    found, data = moments.normalisation(), data.astype(float)
    assert found.mean["heat"] == pytest.approx(data.heat.mean().item(), rel=1e-12)
    assert found.scale["heat"] == pytest.approx(data.heat.std().item(), rel=1e-9)
    shared = np.sqrt((data.u.var() + data.v.var()) / 2).item()
    assert found.scale["u"] == found.scale["v"] == pytest.approx(shared)
    assert found.scale["still"] == 1


def test_importing_the_zoo_loads_neither_lightning_nor_wandb():
    code = "import sys, zoo; print(sorted({'lightning', 'wandb', 'torch'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['torch']\n"
