import logging
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from zoo.errors import InputError
from zoo.jets import differentiate, laplacian, push
from zoo.jets.keys import terms
from zoo.layers.nonlinearities import NONLINEARITIES
from zoo.registry import create, list_models

WANTED = [(0,), (1,), (0, 0), (0, 1), (1, 1), laplacian(0, 1)]


@pytest.fixture(autouse=True)
def seeded_float64():
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture(params=["compiled", "torch"])
def backend(request, monkeypatch):
    """The compiled loops of a CPU, or the torch code that runs on other devices."""
    if request.param == "torch":
        monkeypatch.setattr("zoo.loops.processor.is_supported", lambda: False)


@pytest.fixture
def fell_back(caplog):
    caplog.set_level(logging.DEBUG, "zoo.jets")
    return lambda: "nested autograd" in caplog.text


def reverse_mode(function, points, wanted):
    """The textbook way, one output at a time."""
    x = points if points.requires_grad else points.clone().requires_grad_()
    value = function(x * 1)

    def derivative(column, key):
        for axis in key:
            column = torch.autograd.grad(
                (column + 0 * x.square().sum()).sum(), x, create_graph=True
            )
            column = column[0][..., axis]
        return column

    return {
        key: torch.stack(
            [sum(derivative(column, term) for term in terms(key)) for column in value.unbind(-1)],
            -1,
        )
        for key in [(), *wanted]
    }


def loss(results):
    return sum((n + 1) * value.square().mean() for n, value in enumerate(results.values()))


def assert_agree(found, expected, leaves=(), tolerance=1e-10):
    """In their values, and in the gradients of a loss on them all."""
    assert list(found) == list(expected)
    pairs = [(found[key], expected[key]) for key in expected]
    if leaves:
        gradients = (
            torch.autograd.grad(loss(results), leaves, materialize_grads=True)
            for results in (found, expected)
        )
        pairs += zip(*gradients, strict=True)
    for value, reference in pairs:
        scale = tolerance * max(1, reference.abs().max().item())
        torch.testing.assert_close(value, reference, rtol=0, atol=scale)


def check(function, parameters, wanted=WANTED, shape=(7, 2), **options):
    x = (2 * torch.rand(shape) - 1).requires_grad_()
    found, expected = differentiate(function, x, wanted), reverse_mode(function, x, wanted)
    assert_agree(found, expected, [x, *parameters], **options)


class Around(nn.Module):
    """Two layers around an operation on four features."""

    def __init__(self, middle):
        super().__init__()
        self.first, self.middle, self.last = nn.Linear(2, 4), middle, nn.Linear(4, 2)

    def forward(self, x):
        return self.last(self.middle(self.first(x).tanh()))


@pytest.mark.parametrize("name", list_models("coordinate"))
def test_every_network_runs_on_jets_and_matches_autograd(name, backend, fell_back):
    network = create(name, in_features=3, out_features=2, width=6, depth=2, parameter_features=1)
    check(network, network.parameters(), [(2,), (0, 0), (1, 2), laplacian(0, 1)], (3, 3, 3))
    assert not fell_back()


@pytest.mark.parametrize("activation", NONLINEARITIES)
def test_every_activation_has_a_rule(activation, backend, fell_back):
    network = create("mlp", in_features=2, out_features=1, width=5, depth=2, activation=activation)
    check(network, network.parameters(), WANTED[:2] if activation == "relu" else WANTED)
    assert not fell_back()


@pytest.mark.parametrize("key", [(0, 0), laplacian(0, 1), (0, 0, 1)])
def test_a_relu_network_refuses_second_derivatives(key):
    network = create("fourier", in_features=2, out_features=1, width=4, activation="relu")
    with pytest.raises(InputError, match="relu has no second derivative"):
        differentiate(network, torch.rand(3, 2), [key])
    assert network(torch.rand(3, 2)).shape == (3, 1)


def test_a_users_own_relu_may_be_differentiated_twice(backend):
    network = Around(lambda h: h.relu() ** 3)
    check(network, network.parameters())


MATRIX = torch.arange(16.0, dtype=torch.float64).view(4, 4).cos()

FOLLOWED = {
    "arithmetic": lambda h: (2 - h) * h / (3 + h) - 1 / (2 + h) + (-h) ** 3 - MATRIX[0] / (h + 2),
    "scaled sums": lambda h: torch.add(h, h.cos(), alpha=3) + torch.add(MATRIX[0], h, alpha=2) / 3,
    "powers": lambda h: (h + 2).sqrt() + (h + 2).log() + (h + 2).rsqrt() + (0 * h) ** 2 + h**0,
    "broadcasting": lambda h: (h[:, None] * h[:, :, None] + MATRIX).sum(1) * h[:, :1].exp(),
    "a wider constant": lambda h: (MATRIX[:, None] * h + MATRIX[:, None, :1]).mean(0),
    "products": lambda h: h @ MATRIX + (MATRIX @ h[..., None])[..., 0] + h.addcmul(h, MATRIX[1]),
    "einsum": lambda h: torch.einsum("pi,pj->pij", h, h.sin()).flatten(1)[:, ::4],
    "joining": lambda h: torch.cat([h[:, [2, 0]], torch.ones_like(h[:, :2])], dim=-1),
    "splitting": lambda h: torch.stack(h.unbind(-1)[::-1], 1) * torch.cat(h.chunk(2, -1)[::-1], 1),
    "views": lambda h: h.view(-1, 2, 2).transpose(1, 2).reshape(h.shape).to(h.dtype).roll(1, -1),
    "where": lambda h: torch.where(h > 0, h * h, MATRIX[0]) + (h < 0.1) * h,
    "a layer read again": lambda h: (z := h @ MATRIX).tanh() * z + z.sigmoid() * z.exp(),
    "a layer read before": lambda h: (z := h @ MATRIX).sin() * z.tanh(),
    "a shared activation": lambda h: (a := (h @ MATRIX).tanh()) @ MATRIX + a @ MATRIX.T + (a + 1),
    "dropout at rest": nn.Dropout().eval(),
    "isinstance": lambda h: h.sin() if isinstance(h, torch.Tensor) else h,
}


@pytest.mark.parametrize("case", FOLLOWED)
def test_rules(case, fell_back):
    network = Around(FOLLOWED[case])
    check(network, network.parameters())
    assert not fell_back()


class SteepBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, h):
        return h.sin()

    @staticmethod
    def backward(ctx, grad):
        return 3 * grad


def written_through_a_view(h):
    h = h * 1
    h[:, :2].mul_(3)
    return h


def written_into_a_buffer(h):
    buffer = torch.zeros(h.shape)
    buffer[:, 1] = h[:, 0] ** 2
    return buffer


def partly_without_gradient(h):
    with torch.no_grad():
        factor = h.cos()
    return h * factor


def swallowing_errors(h):
    try:
        return h.atan()
    except Exception:
        return h


AWKWARD = {
    "no rule": lambda h: h.softmax(-1).erf(),
    "an option without a rule": nn.GELU("tanh"),
    "a variable exponent": lambda h: (h + 2) ** h,
    "rounding division": lambda h: h * torch.div(h, 0.3, rounding_mode="floor"),
    "in place": nn.Sequential(nn.Linear(4, 4, dtype=torch.float64), nn.SiLU(inplace=True)),
    "a view": written_through_a_view,
    "a buffer": written_into_a_buffer,
    "detach": lambda h: h * h.detach(),
    "no_grad": partly_without_gradient,
    "its own backward": SteepBackward.apply,
    "swallowed errors": swallowing_errors,
    "a constant": lambda h: torch.ones(h.shape),
    "jets within": lambda h: differentiate(lambda y: y.tanh() * y[:, :1], h, [(0,)])[0,],
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_modules_fall_back_to_autograd(case, fell_back):
    network = Around(AWKWARD[case])
    check(network, network.parameters())
    assert fell_back()
    x = torch.rand(5, 2)
    with torch.inference_mode():
        found = differentiate(network, x.clone(), WANTED)
    assert_agree(found, reverse_mode(network, x, WANTED))


@pytest.mark.parametrize(
    "norm",
    [
        lambda: nn.LayerNorm(4),
        lambda: nn.Sequential(nn.LayerNorm(4), nn.Mish()),
        lambda: nn.RMSNorm(4),
        lambda: nn.GroupNorm(1, 4),
        lambda: nn.Sequential(nn.Unflatten(1, (1, 4)), nn.InstanceNorm1d(1), nn.Flatten()),
    ],
)
def test_norms_against_differences(norm):
    """Autograd is no reference here: its third derivative of a layer norm is wrong."""
    network, x, step = Around(norm()), torch.rand(3, 2), 1e-6
    shift = torch.tensor([step, 0])

    def curvature(points):
        return differentiate(network, points, [(0, 0)])[0, 0]

    expected = (curvature(x + shift) - curvature(x - shift)) / (2 * step)
    torch.testing.assert_close(curvature(x), reverse_mode(network, x, [(0, 0)])[0, 0])
    third = differentiate(network, x, [(0, 0, 0)])[0, 0, 0]
    torch.testing.assert_close(third, expected, rtol=1e-6, atol=1e-7)
    (gradient,) = torch.autograd.grad(curvature(x.requires_grad_()).sum(), x)
    torch.testing.assert_close(gradient[:, 0], expected.sum(1), rtol=1e-6, atol=1e-7)


def test_high_orders_against_a_closed_form():
    x = torch.rand(5, 2)
    found = differentiate(lambda p: (2 * p[:, 0] + 3 * p[:, 1]).exp(), x, [(0, 0, 1), (0, 1, 1, 1)])
    torch.testing.assert_close(found[0, 0, 1], 12 * found[()])
    torch.testing.assert_close(found[0, 1, 1, 1], 54 * found[()])


@given(
    st.lists(st.lists(st.integers(0, 2), max_size=3).map(sorted).map(tuple), max_size=4),
    st.sampled_from([(3,), (1, 3), (2, 5, 3)]),
    st.integers(0, 2),
)
def test_any_derivatives_of_separate_features(wanted, shape, axis):
    def function(x):
        y = (2 * x - 1).sin()
        return y[..., axis : axis + 1].exp() * y[..., 1:] + x[..., 0, None] ** 2

    check(function, [], wanted, shape)


@pytest.mark.parametrize("case", ["arithmetic", "a view"])
def test_the_output_may_have_other_leading_axes(case):
    network, branch = Around((FOLLOWED | AWKWARD)[case]), torch.randn(7, 2)
    x = torch.rand(7, 2)
    found = differentiate(lambda p: torch.einsum("bk,pk->bp", branch, network(p)), x, WANTED)
    assert_agree(found, {key: branch @ y.T for key, y in reverse_mode(network, x, WANTED).items()})


@pytest.mark.parametrize(
    ("outer", "wanted"),
    [
        (torch.sin, WANTED),
        (torch.sin, [laplacian(0, 1)]),
        (torch.atan, WANTED),
        (torch.atan, [laplacian(0, 1)]),
        (torch.sin, [(0, 0, 1)]),
    ],
)
def test_push_is_the_chain_rule(outer, wanted):
    inner, decoder, x = Around(torch.cos), Around(outer), torch.rand(6, 2)
    lower = [(0, 0), (0, 1)] if wanted == [(0, 0, 1)] else []
    found = push(decoder, differentiate(inner, x, [(0,), (1,), *lower, *wanted]), wanted)
    expected = reverse_mode(lambda p: decoder(inner(p)), x, wanted)
    assert_agree(found, expected, [*inner.parameters(), *decoder.parameters()])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_autograd(mode, fell_back):
    network, x = create("gabor-filter", in_features=2, out_features=1, width=6), torch.rand(5, 2)
    with mode():
        found = differentiate(network, x.clone(), WANTED)
    assert not any(value.requires_grad for value in found.values())
    assert_agree(found, reverse_mode(network, x, WANTED))
    assert not fell_back()


def test_autocast_does_not_reach_the_derivatives():
    network, x = Around(torch.sin).float(), torch.rand(5, 2).float()
    with torch.autocast("cpu", torch.bfloat16):
        found = differentiate(network, x, WANTED)
    assert_agree(found, reverse_mode(network, x, WANTED), tolerance=1e-6)


@pytest.mark.parametrize(
    ("name", "width", "points", "threads"), [("mlp", 37, 451, 1), ("siren", 97, 1903, 2)]
)
def test_large_float32_batches(name, width, points, threads):
    """Large enough for every loop and for threads, with elements left over from whole vectors."""
    torch.set_default_dtype(torch.float32)
    network = create(name, in_features=2, out_features=1, width=width, depth=2)
    torch.set_num_threads(threads)
    try:
        check(network, network.parameters(), shape=(points, 2), tolerance=1e-4)
    finally:
        torch.set_num_threads(1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["tanh", "sigmoid", "sin", "cos", "exp"])
def test_compiled_functions_are_accurate(name, dtype):
    sizes = torch.cat([torch.linspace(0, 40, 4001), torch.logspace(-30, 3, 200)])
    x = torch.cat([sizes, -sizes, torch.tensor([math.inf, -math.inf, math.nan])]).to(dtype)
    function, unit = getattr(torch, name), torch.finfo(dtype).eps
    found = differentiate(function, x[:, None], [(0,)])[()][:, 0]
    atol = 2 * unit if name in ("sin", "cos") else 1e-36
    expected = function(x.double()).to(dtype)
    torch.testing.assert_close(found, expected, rtol=16 * unit, atol=atol, equal_nan=True)


def test_the_backward_pass_can_be_differentiated_and_batched():
    network, x = Around(lambda h: h.sin() * functional.gelu(h)), torch.rand(4, 2)
    weight, results = network.first.weight, []
    for method in differentiate, reverse_mode:
        y = method(network, x, [(0, 0)])[0, 0].flatten()
        (rows,) = torch.autograd.grad(
            y, weight, torch.eye(len(y)), is_grads_batched=True, retain_graph=True
        )
        (gradient,) = torch.autograd.grad(y.square().sum(), weight, create_graph=True)
        results.append([rows, *torch.autograd.grad(gradient.square().sum(), weight)])
    torch.testing.assert_close(*results)


def test_backward_twice_gives_the_same_gradient():
    network = create("mlp", in_features=2, out_features=1, width=4)
    y = loss(differentiate(network, torch.rand(4, 2), WANTED))
    first, second = (
        torch.autograd.grad(y, list(network.parameters()), retain_graph=True) for _ in range(2)
    )
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_under_functional_transforms():
    network, x = Around(torch.sin), torch.rand(4, 2)
    parameters = dict(network.named_parameters())

    def curvature(values, point):
        def function(p):
            return torch.func.functional_call(network, values, p)

        return differentiate(function, point, [(0, 0)])[0, 0].sum()

    found = torch.func.vmap(torch.func.grad(curvature), (None, 0))(parameters, x)["first.weight"]
    y = reverse_mode(network, x, [(0, 0)])[0, 0]
    torch.testing.assert_close(found[2], torch.autograd.grad(y[2].sum(), network.first.weight)[0])


def test_compiled_callers_and_networks(fell_back):
    network, x = Around(torch.sin), torch.rand(4, 2)
    compiled = torch.compile(network, backend="aot_eager")
    step = torch.compile(lambda p: differentiate(compiled, p, [(0, 0, 1)]), backend="eager")
    assert_agree(step(x), reverse_mode(network, x, [(0, 0, 1)]), list(network.parameters()))
    assert_agree(differentiate(compiled, x, WANTED), reverse_mode(network, x, WANTED))
    assert not fell_back()


def test_no_points():
    network = Around(torch.sin)
    found = differentiate(network, torch.empty(0, 2), WANTED)
    assert {value.shape for value in found.values()} == {(0, 2)}
    found[0, 0].sum().backward()
    assert not network.first.weight.grad.any()


class OnlyOnce(SteepBackward):
    backward = staticmethod(once_differentiable(SteepBackward.backward))


@pytest.mark.parametrize(
    ("function", "points", "wanted", "cause"),
    [
        (torch.sin, torch.ones(3, 2), [(1, 0)], "sorted"),
        (torch.sin, torch.ones(3, 2), [(-1,)], "sorted"),
        (torch.sin, torch.ones(3, 2), (0, 1), "sorted"),
        (torch.sin, torch.ones(3, 2), [(2,)], "2 features"),
        (torch.sin, torch.ones(3, 2), [(0,) * 9], "order 8"),
        (torch.sin, torch.ones(3, 2), [((0,), (1,))], "summed"),
        (torch.sin, torch.ones(3, 2).long(), [(0,)], "floating-point"),
        (lambda x: (x, x), torch.ones(3, 2), [(0,)], "one floating-point tensor"),
        (lambda x: x + OnlyOnce.apply(x), torch.ones(3, 2), [(0,)], "only once"),
        (nn.BatchNorm1d(2), torch.ones(3, 2), [(0,)], "mixes the points"),
    ],
)
def test_mistakes(function, points, wanted, cause):
    with pytest.raises(InputError, match=cause):
        differentiate(function, points, wanted)


def test_mistakes_in_push_and_in_keys():
    x = torch.ones(3, 2)
    with pytest.raises(InputError, match=r"derivative \(0,\)"):
        push(torch.sin, {(): x, (0, 0): x}, [(0, 0)])
    with pytest.raises(InputError, match="shaped"):
        push(torch.sin, {(): x, (0,): x.T}, [(0,)])
    with pytest.raises(InputError, match="input itself"):
        push(torch.sin, {(0,): x}, [(0,)])
    with pytest.raises(InputError, match="distinct"):
        laplacian(0, 0)
