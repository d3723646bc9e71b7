"""What the PDE solvers promise the generator."""

import math

import numpy as np
import pytest
import torch

from datamodules.solvers import SOLVERS, Darcy, DiffusionReaction, ShallowWater, Smoke, Turbulence
from zoo.errors import InputError

CPU = torch.device("cpu")


@pytest.fixture(params=["shallow-water", "navier-stokes"])
def solver(request):
    return SOLVERS[request.param](resolution=13, frames=2)


def solve(solver, seeds, device=CPU):
    return solver.solve([np.random.default_rng(seed) for seed in seeds], device)


def test_output_is_as_the_fields_describe(solver):
    fields, moving, static = solver.fields, solve(solver, range(3)), solver.static_fields()
    assert list(moving) == [each.name for each in fields.variables if each.role == "moving"]
    assert list(static) == [each.name for each in fields.variables if each.role == "static"]
    for values in moving.values():
        assert (values.shape, values.dtype) == ((3, 2, *fields.shape), torch.float32)
        assert values.isfinite().all()
    assert all(values.shape == fields.shape for values in static.values())
    assert all((np.diff(axis.coordinates) > 0).all() for axis in fields.axes)
    assert np.diff(solver.times) == pytest.approx(fields.time_step)
    along = {each.name: each.axis for each in fields.variables if each.vector == "velocity"}
    assert along == {"v": fields.axes[0].name, "u": fields.axes[1].name}


def test_a_sample_depends_on_its_own_generator_alone(solver):
    alone, together = solve(solver, [5]), solve(solver, [1, 5, 2])
    for name, (values,) in alone.items():
        assert (together[name][1] - values).abs().max() < 1e-4 * values.std()
        assert (together[name][0] - values).abs().max() > 0.1 * values.std()


def test_a_step_never_reads_a_value_back_from_the_device(solver):
    # Meta tensors hold no data, so reading one, or mixing it with a CPU tensor, raises.
    if isinstance(solver, ShallowWater):
        solver = ShallowWater(resolution=13, frames=2, interval=0.01)
    assert all(values.is_meta for values in solve(solver, [0], torch.device("meta")).values())


@pytest.fixture(params=["darcy", "turbulence", "antiderivative", "diffusion-reaction"])
def scalar_solver(request):
    small = {"darcy": {"solving_resolution": 25}, "turbulence": {"frames": 2, "forcing": 1.0}}
    return SOLVERS[request.param](resolution=13, **small.get(request.param, {}))


def test_a_scalar_problem_is_as_its_fields_describe_in_any_batch(scalar_solver):
    fields = scalar_solver.fields
    alone, together = solve(scalar_solver, [5]), solve(scalar_solver, [1, 5, 2])
    assert list(together) == [each.name for each in fields.variables] == sorted(together)
    for name, values in together.items():
        times = () if fields.steady else (2,)
        assert (values.shape, values.dtype) == ((3, *times, *fields.shape), torch.float32)
        assert (values[1] - alone[name][0]).abs().max() < 1e-5 * values.std()
        assert (values[0] - alone[name][0]).abs().max() > 0.1 * values.std()


@pytest.mark.parametrize("kind", [ShallowWater, Smoke])
def test_batches_shrink_as_samples_grow(kind):
    assert [kind(resolution=rows).batch_size(CPU) for rows in (16, 256)] == [8, 1]
    gpu = torch.device("cuda")
    assert kind(resolution=96, frames=1000).batch_size(gpu) < kind(resolution=96).batch_size(gpu)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (ShallowWater, {"resolution": 7}, "resolution must be from 8 to 256"),
        (ShallowWater, {"resolution": 10**9}, "resolution must be from 8 to 256"),
        (ShallowWater, {"resolution": 32.0}, "resolution must be a whole number"),
        (ShallowWater, {"frames": 1}, "frames must be from 2"),
        (ShallowWater, {"interval": 0}, "interval must be from"),
        (ShallowWater, {"interval": math.nan}, "interval must be from"),
        (ShallowWater, {"interval": "1"}, "interval must be a number"),
        (ShallowWater, {"resolution": 256, "frames": 1000}, "frames × grid points"),
        (Smoke, {"refinement": True}, "refinement must be a whole number"),
        (Smoke, {"viscosity": -0.01}, "viscosity must be from"),
        (Smoke, {"buoyancy": math.inf}, "buoyancy must be from"),
        (Smoke, {"resolution": 512, "refinement": 4}, "resolution × refinement"),
        (Smoke, {"resolution": 256, "viscosity": 1}, "384 diffusion substeps"),
        (Darcy, {"smoothing": -0.1}, "smoothing must be from"),
        (Turbulence, {"viscosity": 1e-5}, "solving_resolution of at least 88"),
        (Turbulence, {"forcing_periods": 16}, "solving_resolution of at least 49"),
        (DiffusionReaction, {"instants": 1}, "instants must be from 8"),
    ],
)
def test_bad_settings_are_refused_in_one_line(kind, settings, message):
    with pytest.raises(InputError, match=message) as error:
        kind(**settings)
    assert "\n" not in str(error.value)
