"""Each residual is small on its solver's output, and large on anything else."""

import dataclasses
import functools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from datamodules.solvers import SOLVERS, Darcy, ShallowWater, Turbulence
from datamodules.solvers.darcy import PorousMedium
from lit_modules.physics import PDELoss
from lit_modules.physics.derivatives import METHODS, Derivatives
from lit_modules.physics.residuals.evolution import quadrature
from lit_modules.physics.residuals.shallow_water import to_gaussian
from zoo.errors import InputError
from zoo.fields import Axis, Variable
from zoo.normalisation import Normalisation
from zoo.operator import Operator
from zoo.stepper import Stepper

CPU = torch.device("cpu")
SETTINGS = {
    "darcy": {"resolution": 33, "solving_resolution": 65, "smoothing": 0.06, "source": 3.0},
    "antiderivative": {},
    "diffusion-reaction": {"resolution": 49, "instants": 25, "reaction": 0.25},
    "turbulence": {"frames": 6, "spin_up": 5.0, "drag": 0.05},
    "shallow-water": {"frames": 6, "interval": 0.005},
}
CASES = [(name, method) for name in list(SETTINGS)[:4] for method in METHODS]
CASES += [("shallow-water", "spectral")]


@functools.cache
def solved(equation):
    """The fields; then the past, the truth and the static fields of two samples."""
    solver = SOLVERS[equation](**SETTINGS[equation])
    fields, values = solver.fields, solver.solve([np.random.default_rng(s) for s in (0, 1)], CPU)
    for name, shared in solver.static_fields().items():
        values[name] = torch.from_numpy(shared).expand(2, -1, -1)
    frames = torch.stack([values[v.name].reshape(2, -1, *fields.shape) for v in fields.moving], 2)
    static = torch.stack([values[v.name] for v in fields.static], 1) if fields.static else None
    history = 0 if fields.steady else 4
    return fields, frames[:, :history], frames[:, history:], static


def loss_of(equation, method=None, **changes):
    settings = SETTINGS[equation] | changes
    return PDELoss(equation, settings, solved(equation)[0], derivatives=method)


def sizes(loss, prediction, past, static):
    """The root of each term, for a model that predicts this and knows its derivatives."""
    series = Derivatives(loss.fields.axes, "spectral")
    model = SimpleNamespace(
        step=lambda *_: prediction,
        differentiate=lambda _, __, wanted: series.of_values(prediction, wanted),
    )
    return {name: term.sqrt().item() for name, term in loss(model, past, static)[1].items()}


def network(equation, architecture, **arguments):
    fields, past, truth, _ = solved(equation)
    names = [variable.name for variable in fields.variables]
    units = Normalisation(dict.fromkeys(names, 0.0), dict.fromkeys(names, 1.0))
    task = {"history": past.shape[1], "horizon": truth.shape[1]} | arguments
    kind = Operator if fields.steady else Stepper
    return kind.create(architecture, fields, normalisation=units, width=4, **task)


@pytest.mark.parametrize(("equation", "method"), CASES)
def test_small_on_a_solution_and_large_on_a_corrupted_one(equation, method):
    _, past, truth, static = solved(equation)
    loss = loss_of(equation, method)
    true = sizes(loss, truth, past, static)
    assert max(true.values()) < 0.006
    # In time, the corruption is the cheapest forecast of all.
    corrupted = past[:, -1:].expand_as(truth) if past.numel() else 0.9 * truth
    assert sizes(loss, corrupted, past, static)["residual"] > 15 * true["residual"]


@pytest.mark.parametrize(
    ("equation", "change"),
    [
        ("darcy", {"source": 3.3}),
        ("diffusion-reaction", {"diffusivity": 0.02}),
        ("diffusion-reaction", {"reaction": 0.1}),
        ("turbulence", {"viscosity": 1.2e-3}),
        ("turbulence", {"drag": 0.06}),
        ("turbulence", {"forcing": 0.11}),
    ],
)
def test_every_constant_counts(equation, change):
    _, past, truth, static = solved(equation)
    right, wrong = (sizes(loss_of(equation, **c), truth, past, static) for c in ({}, change))
    assert wrong["residual"] > 10 * right["residual"]


@pytest.mark.parametrize(
    ("equation", "place", "term"),
    [
        ("darcy", np.s_[..., 1:-1, -1], "boundary"),
        ("darcy", np.s_[..., 0, :], "boundary"),
        ("antiderivative", np.s_[...], "initial"),
        ("diffusion-reaction", np.s_[..., 0, 1:-1], "initial"),
        ("diffusion-reaction", np.s_[..., 1:, -1], "boundary"),
    ],
)
def test_a_broken_condition_shows_in_its_own_term(equation, place, term):
    _, past, truth, static = solved(equation)
    loss, broken = loss_of(equation), truth.clone()
    broken[place] += next(iter(loss.scale.values()))
    found = sizes(loss, broken, past, static)
    assert 0.45 < found.pop(term) < 1.01
    assert not any(size for name, size in found.items() if name != "residual")


@pytest.mark.parametrize("equation", SETTINGS)
def test_the_scale_is_near_the_solutions(equation):
    fields, _, truth, _ = solved(equation)
    for index, variable in enumerate(fields.moving):
        assert 0.4 < truth[:, :, index].std() / loss_of(equation).scale[variable.name] < 2


def test_darcys_residual_estimates_the_error_across_jumps():
    solver = Darcy(resolution=41, solving_resolution=41)
    a, u = solver.solve([np.random.default_rng(0)], CPU).values()
    loss = PDELoss("darcy", {}, solver.fields, derivatives="finite-differences")
    noise = torch.tensor(np.random.default_rng(0).standard_normal((41, 41)), dtype=torch.float32)
    for error in (0.1 * u[0], 1e-4 * noise):
        found = loss.residuals((u + error)[:, None, None], static=a[:, None])["residual"]
        expected = error[1:-1, 1:-1] / loss.scale["pressure"]
        assert (found[0, 0, 0] - expected).norm() < 0.35 * expected.norm()


def test_the_preconditioned_operator_has_the_stated_eigenvalues():
    a = torch.tensor(np.random.default_rng(0).choice([3.0, 12.0], (10, 12)))
    medium = PorousMedium(a, spacing=(0.3, 0.1))
    units = torch.nn.functional.pad(torch.eye(80).double().view(80, 8, 10), (1, 1, 1, 1))
    eigenvalues = torch.linalg.eigvals(medium.nearly_solve(medium.outflow(units)).flatten(1)).real
    assert 1 - 1e-9 < eigenvalues.min() < eigenvalues.max() < 25 / 16


def test_the_quadrature_is_the_trapezoid_and_adams_moulton_rules():
    np.testing.assert_allclose(quadrature(3, 2), [[0.5, 0.5, 0], [0, 0.5, 0.5]])
    expected = [[9, 19, -5, 1, 0], [-1, 13, 13, -1, 0], [1, -5, 19, 9, 0], [0, 1, -5, 19, 9]]
    np.testing.assert_allclose(24 * quadrature(5, 4), expected, atol=1e-12)


def test_the_residual_in_time_converges_at_fifth_order_a_step():
    def size(interval):
        solver = Turbulence(frames=4, interval=interval, spin_up=12 - 2.5 * interval)
        frames = solver.solve([np.random.default_rng(0)], CPU, dtype=torch.float64)["vorticity"]
        loss = PDELoss("turbulence", {"frames": 4}, solver.fields)
        residual = loss.residuals(frames[:, 3:, None], frames[:, :3, None])["residual"]
        return residual.norm() * loss.scale["vorticity"]

    assert 24 < size(1.0) / size(0.5) < 45


def test_regridding_the_sphere_loses_nothing():
    sphere, stored = ShallowWater().operators(CPU, torch.float64)
    harmonics = sphere.harmonics
    noise = np.random.default_rng(0).standard_normal((len(harmonics.longitudes), 1, 48))
    series = harmonics.to_coefficients(harmonics.tensor(noise))
    here, there = (
        [grid.to_grid(series), *grid.wind(series, series)] for grid in (stored, harmonics)
    )
    for values, expected, sign in zip(here, there, (1, -1, -1), strict=True):
        found = to_gaussian(values.permute(1, 2, 0), harmonics, sign=sign)
        torch.testing.assert_close(found, expected)


def test_shallow_water_reads_each_samples_topography():
    _, past, truth, static = solved("shallow-water")
    flat = static * torch.tensor([1.0, 0.0]).view(2, 1, 1, 1)
    right, wrong = loss_of("shallow-water").residuals(truth, past, flat)["residual"]
    assert wrong.norm() > 30 * right.norm()


@pytest.mark.parametrize(("equation", "method"), CASES)
def test_a_network_gets_gradients_in_float32_under_autocast(equation, method):
    torch.manual_seed(0)
    _, past, truth, static = solved(equation)
    loss, model = loss_of(equation, method), network(equation, "fno", modes=2, depth=1)
    loss.require(model)
    with torch.inference_mode():  # Whatever this caches must serve training too.
        loss(model, past, static)
    with torch.autocast("cpu", torch.bfloat16):
        prediction, terms = loss(model, past, static)
        low = sizes(loss, truth, past, static)
    assert low == sizes(loss, truth, past, static)
    assert prediction.shape == truth.shape
    assert {term.dtype for term in terms.values()} == {torch.float32}
    sum(terms.values()).backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())
    assert not loss.state_dict()


def test_variables_are_found_by_name_among_others():
    fields, past, truth, static = solved("darcy")
    more = (Variable("age", role="static"), Variable("heat", role="target"), *fields.variables)
    loss = PDELoss("darcy", SETTINGS["darcy"], dataclasses.replace(fields, variables=more))
    found = loss.residuals(torch.cat([-truth, truth], 2), static=torch.cat([-static, static], 1))
    torch.testing.assert_close(found, loss_of("darcy").residuals(truth, past, static))


def test_inputs_from_a_store_without_targets_serve_as_well():
    _, past, _, static = solved("darcy")
    loss, model = loss_of("darcy"), network("darcy", "fno")
    torch.testing.assert_close(loss(model, past[:, :, :0], static), loss(model, past, static))


def test_darcy_follows_the_size_of_the_domain():
    fields, past, truth, static = solved("darcy")
    axes = tuple(Axis(axis.name, tuple(10 * x for x in axis.coordinates)) for axis in fields.axes)
    loss = PDELoss("darcy", SETTINGS["darcy"], dataclasses.replace(fields, axes=axes))
    expected = loss_of("darcy").residuals(0.9 * truth, past, static)
    torch.testing.assert_close(loss.residuals(90 * truth, past, static), expected)


def changed(equation, **changes):
    return dataclasses.replace(solved(equation)[0], **changes)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: PDELoss("navier-stokes", {}, Darcy().fields), "has no PDE loss; these"),
        (lambda: PDELoss("darcy", {}, Turbulence().fields), "predicted variable 'pressure'"),
        (lambda: loss_of("darcy", sorce=1), "did you mean 'source'"),
        (lambda: loss_of("darcy", "spectra"), "did you mean 'spectral'"),
        (lambda: loss_of("shallow-water", "exact"), "takes spectral derivatives"),
        (
            lambda: PDELoss("darcy", {}, changed("darcy", axes=Turbulence().fields.axes)),
            r"needs steady fields on y \(closed\)",
        ),
        (
            lambda: PDELoss("shallow-water", {"frames": 2}, ShallowWater().fields),
            "frames 1 days apart are too far apart",
        ),
        (
            lambda: PDELoss("turbulence", {"frames": 5}, Turbulence(interval=4.0).fields),
            "frames 4 apart are too far apart",
        ),
        (
            lambda: PDELoss("shallow-water", {}, changed("shallow-water", time_units="s")),
            "needs time in days",
        ),
        (
            lambda: PDELoss(
                "turbulence",
                {},
                changed("turbulence", axes=[Axis(n, tuple(range(8)), "periodic") for n in "yx"]),
            ),
            "8 points along 'y', from 0 to 0.875",
        ),
        (lambda: loss_of("darcy", "exact").require(network("darcy", "unet")), "such as fno"),
        (
            lambda: loss_of("turbulence", "exact").require(
                network("turbulence", "fno", unroll=True)
            ),
            "unrolled",
        ),
        (lambda: loss_of("darcy", "exact").residuals(solved("darcy")[2]), "need a model"),
        (lambda: loss_of("darcy").residuals(solved("darcy")[2]), r"static of \(batch, 1, 33, 33\)"),
        (lambda: loss_of("turbulence").residuals(torch.zeros(1, 1, 1, 32, 32)), "two or more"),
    ],
)
def test_mistakes_are_refused_in_one_line(build, message):
    with pytest.raises(InputError, match=message) as error:
        build()
    assert "\n" not in str(error.value)


def test_a_short_history_needs_closer_frames():
    loss = PDELoss("turbulence", {"frames": 10}, Turbulence(interval=2.0).fields)
    loss.require(network("turbulence", "fno", history=3, horizon=1))
    with pytest.raises(InputError, match="a longer history"):
        loss.require(network("turbulence", "fno", history=1, horizon=1))
