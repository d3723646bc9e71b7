"""The four derivative methods against closed forms, each at its stated order."""

import math

import numpy as np
import pytest
import torch

from lit_modules.physics.derivatives import Derivatives
from zoo.errors import InputError
from zoo.fields import Axis, Fields, Variable
from zoo.normalisation import Normalisation
from zoo.operator import Operator

WANTED = [(0,), (1,), (0, 0), (0, 1), (1, 1)]
LENGTHS = (2.0, 0.5)
BEYOND_ANY_POWER = math.inf


def grid(cells, boundary):
    """Unequal axes that do not start at zero, and their points (y, x, 2)."""
    closed = boundary == "closed"
    lines = [
        np.linspace(1, 1 + length, count + closed, endpoint=closed)
        for length, count in zip(LENGTHS, (cells, cells + cells // 8), strict=True)
    ]
    axes = tuple(Axis(n, tuple(line), boundary) for n, line in zip("yx", lines, strict=True))
    return axes, torch.tensor(np.stack(np.meshgrid(*lines, indexing="ij"), -1))


def wave(points, boundary):
    """A sine that fits a periodic domain and not a closed one, and the slopes of its phase."""
    slopes = (2 * math.pi if boundary == "periodic" else 2.5) / points.new_tensor(LENGTHS)
    return torch.sin(points @ slopes), torch.cos(points @ slopes), slopes


def closed_form(points, boundary):
    """5 + 3 tanh(sine), with its derivatives."""
    sine, cosine, slopes = wave(points, boundary)
    tanh = torch.tanh(sine)
    by_phase = {1: (1 - tanh**2) * cosine, 2: (1 - tanh**2) * (-sine - 2 * tanh * cosine**2)}
    found = {key: 3 * by_phase[len(key)] * slopes[list(key)].prod() for key in WANTED}
    return {(): 5 + 3 * tanh} | found


def operator(architecture, axes, **arguments):
    fields = Fields((Variable("a", role="static"), Variable("u", role="target")), axes)
    units = Normalisation(mean={"a": 0.0, "u": 5.0}, scale={"a": 1.0, "u": 3.0})
    return Operator.create(architecture, fields, normalisation=units, **arguments).double()


def tanh_fno(axes):
    """An FNO with the weights that make it 5 + 3 tanh(input)."""
    sizes = {"width": 1, "depth": 1, "modes": 2, "expansion": 1}
    model = operator("fno", axes, activation="tanh", positions=False, **sizes)
    for name, parameter in model.named_parameters():
        torch.nn.init.constant_(parameter, name.endswith("weight") and "mixing" not in name)
    return model


def errors(method, boundary, cells):
    axes, points = grid(cells, boundary)
    expected, derivatives = closed_form(points, boundary), Derivatives(axes, method)
    if derivatives.from_network:
        static = wave(points, boundary)[0][None, None]
        jet = derivatives.of_model(tanh_fno(axes), static[:, :0, None], static, WANTED)
    else:
        jet = derivatives.of_values(expected[()][None, None, None], WANTED)
    return {
        key: ((jet[key][0, 0, 0] - values).abs().max() / values.abs().max()).item()
        for key, values in expected.items()
    }


@pytest.mark.parametrize(
    ("method", "boundary", "first", "second"),
    [
        ("finite-differences", "periodic", 2, 2),
        ("finite-differences", "closed", 2, 2),
        ("spectral", "periodic", BEYOND_ANY_POWER, BEYOND_ANY_POWER),
        ("spectral", "closed", 3, 2),
        ("exact", "periodic", BEYOND_ANY_POWER, BEYOND_ANY_POWER),
        ("exact", "closed", 3, 2),  # The FNO's W v is known on the grid alone.
        ("hybrid", "periodic", BEYOND_ANY_POWER, 2),
        ("hybrid", "closed", 3, 2),
    ],
)
def test_each_method_converges_at_its_order(method, boundary, first, second):
    coarse, fine = (errors(method, boundary, cells) for cells in (64, 128))
    assert fine[()] < 1e-14
    for key in WANTED:
        order = first if len(key) == 1 else second
        if order == BEYOND_ANY_POWER:
            assert coarse[key] < 1e-11
        else:
            assert math.log2(coarse[key] / fine[key]) > order - 0.25
            assert fine[key] < 1e-2


@pytest.mark.parametrize("boundary", ["periodic", "closed"])
def test_a_deeponets_derivatives_are_exact_on_the_coarsest_grid(boundary):
    torch.manual_seed(0)
    axes, points = grid(8, boundary)
    model = operator("deeponet", axes, width=8, depth=2)
    static = wave(points, boundary)[0][None, None]
    jet = Derivatives(axes, "exact").of_model(model, static[:, :0, None], static, WANTED)

    points.requires_grad_()
    unit = (points - 1) / points.new_tensor(LENGTHS)
    expected = {(): 5 + 3 * model.network.query(static, unit)[0, 0]}
    for key in WANTED:
        (gradient,) = torch.autograd.grad(expected[key[:-1]].sum(), points, create_graph=True)
        expected[key] = gradient[..., key[-1]]
    for key, values in expected.items():
        torch.testing.assert_close(jet[key][0, 0, 0], values)


def test_differences_are_exact_for_a_cubic_up_to_the_ends():
    x = torch.linspace(-1, 2, 4, dtype=torch.float64)
    derivatives = Derivatives([Axis("x", tuple(x.tolist()))], "finite-differences")
    torch.testing.assert_close(derivatives.along(x**2, 0), 2 * x)
    torch.testing.assert_close(derivatives.along(x**3, 0, 2), 6 * x)


@pytest.mark.parametrize("coordinates", [(0, 1, 2), (0, 1, 2, 4)])
def test_short_or_uneven_axes_are_refused(coordinates):
    with pytest.raises(InputError, match="4 or more evenly spaced points along 'x'"):
        Derivatives([Axis("x", coordinates)], "spectral")
