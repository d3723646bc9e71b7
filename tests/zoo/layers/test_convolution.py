"""Each convolution against its definition, one tap and one grid point at a time, in float64."""

import itertools

import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from zoo.algebra import Algebra
from zoo.layers import actions
from zoo.layers.actions import GeometricProduct, GroupAction, QuaternionRotation
from zoo.layers.convolution import Convolution, small_kernels

PLANE, QUATERNIONS, SPACE = Algebra(2), Algebra(0, 2), Algebra(3)
ROTORS, VECTORS = SPACE.blades_of(0, 2), SPACE.blades_of(1)


def rotational_tap(parameters, x):
    g, w = parameters[..., :4], parameters[..., 4:]
    inverse = QUATERNIONS.conjugate(g) / g.square().sum(-1, keepdim=True)
    rest = x - QUATERNIONS.grade(x, 0)
    turned = QUATERNIONS.product(QUATERNIONS.product(g, rest), inverse)
    return QUATERNIONS.grade(QUATERNIONS.product(x, g), 0) + w * turned


def gca_tap(parameters, x):
    g, w = SPACE.embed(parameters[..., :4], ROTORS), parameters[..., 4:]
    return w * SPACE.extract(SPACE.sandwich(g, SPACE.embed(x, VECTORS)), VECTORS)


KINDS = {
    "real": (lambda: None, lambda w, x: w * x),
    "clifford": (lambda: GeometricProduct(PLANE), lambda w, x: PLANE.product(x, w)),
    "rotational": (QuaternionRotation, rotational_tap),
    "gca": (lambda: GroupAction(SPACE, ROTORS, VECTORS), gca_tap),
}
SHAPES = {
    "1x1": {"size": 1},
    "3x3": {"size": 3},
    "strided": {"size": 3, "stride": 2},
    "transposed": {"size": 4, "stride": 2, "transposed": True},
}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def by_definition(layer, tap, x):
    blades = layer.action.blades if layer.action else 1
    features = x.movedim(1, -1).unflatten(-1, (-1, layer.in_blades))
    features = torch.nn.functional.pad(features, (0, blades - layer.in_blades))
    grid, stride = x.shape[2:], layer.stride
    out_grid = [n * stride if layer.transposed else -(-n // stride) for n in grid]
    fine, coarse = (out_grid, grid) if layer.transposed else (grid, out_grid)
    y = x.new_zeros(len(x), *out_grid, layer.weight.shape[1], blades)
    for t in itertools.product(range(layer.size), repeat=len(grid)):
        parameters = layer.weight.movedim(0, -1)[:, *t]
        terms = tap(parameters, features[..., None, :, :]).sum(-2)
        for p in itertools.product(*map(range, coarse)):
            q = [stride * i + j - (layer.size - 1) // 2 for i, j in zip(p, t, strict=True)]
            axes = list(zip(q, fine, layer.boundaries, strict=True))
            if all(0 <= i < n or boundary == "periodic" for i, n, boundary in axes):
                q = [i % n for i, n, _ in axes]
                target, source = (q, p) if layer.transposed else (p, q)
                y[:, *target] += terms[:, *source]
    return (y[..., : layer.out_blades].flatten(-2) + layer.bias).movedim(-1, 1)


def check(kind, grid, boundaries, **options):
    action, tap = KINDS[kind]
    layer = Convolution(2, 3, boundaries=boundaries, action=action(), **options).double()
    x = torch.randn(2, 2 * layer.in_blades, *grid, dtype=torch.float64, requires_grad=True)
    y, expected = layer(x), by_definition(layer, tap, x)
    assert_close(y, expected, rtol=0, atol=1e-12)
    inputs, direction = (x, layer.weight, layer.bias), torch.randn_like(y)
    assert_close(
        torch.autograd.grad(y, inputs, direction), torch.autograd.grad(expected, inputs, direction)
    )


@pytest.mark.parametrize("boundaries", [("closed", "periodic"), ("periodic", "closed")])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS)
def test_outputs_and_gradients_follow_the_definition(kind, shape, boundaries):
    check(kind, (3, 4), boundaries, **SHAPES[shape])


@pytest.mark.parametrize("grid", [(5,), (1, 1), (1, 2), (2, 1, 3)])
@pytest.mark.parametrize("shape", SHAPES)
def test_other_dimensions_and_tiny_periodic_grids(shape, grid):
    check("gca", grid, ["periodic"] * len(grid), **SHAPES[shape])


def test_a_kernel_may_wrap_around_more_than_once():
    check("real", (2,), ["periodic"], size=7)


@pytest.mark.parametrize("end", ["in_blades", "out_blades"])
@pytest.mark.parametrize("kind", ["clifford", "rotational"])
def test_triples_are_multivectors_without_a_bivector(kind, end):
    check(kind, (3, 2), ("closed", "periodic"), size=3, **{end: 3})


@pytest.mark.parametrize("kind", ["clifford", "rotational", "gca"])
def test_a_kernel_built_in_several_chunks(kind, monkeypatch):
    monkeypatch.setattr(actions, "CHUNK", 20)
    check(kind, (3, 2), ("closed", "closed"), size=3)


def test_kernels_built_together_equal_those_built_alone():
    action = QuaternionRotation()
    layers = torch.nn.ModuleList(
        Convolution(inputs, outputs, size, ["closed"] * 2, action, in_blades=blades)
        for inputs, outputs, size, blades in [(2, 3, 3, 3), (3, 1, 1, 4), (40, 40, 3, 4)]
    )
    kernels = small_kernels(layers)
    assert list(kernels) == list(layers[:2])
    for layer, kernel in kernels.items():
        assert_close(kernel, layer.kernel())


@pytest.mark.parametrize("epsilon", [0.0, 1e-4, 0.1])
def test_epsilon_shortens_the_quaternion_in_the_usual_rotation_matrix(epsilon):
    parameters = 0.1 * torch.randn(5, 7, dtype=torch.float64)
    q, w = parameters[:4].T, parameters[4]
    rotation = torch.from_numpy(Rotation.from_quat(q, scalar_first=True).as_matrix())
    # The matrix is 1 + terms that are quadratic in q / √(|q|² + ε).
    shortened = (q.square().sum(1) / (q.square().sum(1) + epsilon))[:, None, None]
    expected = w[:, None, None] * (torch.eye(3) + shortened * (rotation - torch.eye(3)))
    action = QuaternionRotation(epsilon).double()
    assert_close(action.matrices(parameters)[1:, 1:].movedim(-1, 0), expected)
    assert torch.autograd.gradcheck(action, parameters[:, None].requires_grad_())


def test_a_zero_rotor_gives_finite_values_and_gradients():
    layer = Convolution(1, 1, 1, ["closed"], KINDS["gca"][0]())
    layer.weight.data[:4] = 0
    y = layer(torch.ones(1, 3, 2))
    y.sum().backward()
    assert y.isfinite().all()
    assert layer.weight.grad.isfinite().all()


def test_kernels_are_built_in_float32_under_autocast():
    layer = Convolution(2, 2, 3, ["closed"] * 2, KINDS["gca"][0]())
    with torch.autocast("cpu", torch.bfloat16):
        kernel = layer.kernel()
    assert torch.equal(kernel, layer.kernel())


@pytest.mark.parametrize(
    ("kind", "bounds"),
    [("real", [1]), ("clifford", [0.5] * 4), ("rotational", [0.5] * 4 + [1]), ("gca", [1] * 5)],
)
def test_initial_weights_fill_the_published_ranges(kind, bounds):
    layer = Convolution(16, 32, 3, ["closed"] * 2, KINDS[kind][0]())
    largest = layer.weight.detach().abs().flatten(1).amax(1) * (16 * 9) ** 0.5
    assert largest.tolist() == pytest.approx(bounds, rel=0.01)


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_a_periodic_transposed_convolution_is_the_middle_of_a_repeated_input(size, stride):
    layer = Convolution(2, 2, size, ["periodic"], stride=stride, transposed=True)
    x = torch.randn(1, 2, 6)
    y = layer(x)
    layer.boundaries = ("closed",)
    torch.testing.assert_close(y, layer(x.repeat(1, 1, 3))[..., 6 * stride :][..., : y.shape[-1]])


@pytest.mark.parametrize(
    ("grid", "boundaries", "size", "bfloat16"),
    [
        ((2, 3, 1), ("periodic", "closed", "periodic"), 4, False),
        ((2, 8, 1), ("periodic", "closed", "closed"), 4, False),
        ((1, 5, 3), ("periodic", "closed", "closed"), 4, True),
        ((2, 8, 5), ("closed", "periodic", "periodic"), 3, True),
        ((2, 1, 2), ("closed", "closed", "closed"), 3, True),
    ],
)
def test_a_thin_volume_has_the_gradient_that_float64_gives(grid, boundaries, size, bfloat16):
    """float64 avoids oneDNN, whose own padding gets these shapes wrong."""
    torch.manual_seed(0)
    layer = Convolution(3, 9, size, boundaries, stride=size - 2, transposed=size == 4)
    x = torch.randn(2, *grid, 3).movedim(-1, 1)
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        (found,) = torch.autograd.grad(layer(x).square().sum(), layer.weight)
    (expected,) = torch.autograd.grad(layer.double()(x.double()).square().sum(), layer.weight)
    assert (found - expected).norm() < 0.02 * expected.norm()
