import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from zoo.jets import differentiate
from zoo.layers import products
from zoo.layers.dense import Dense
from zoo.layers.fused.product import multiply
from zoo.layers.products import product
from zoo.loops import processor
from zoo.loops.elementwise import sweep
from zoo.registry import create

pytestmark = pytest.mark.skipif(not processor.is_supported(), reason="the loops do not run here")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    yield
    torch.set_num_threads(1)


@pytest.fixture
def always_looped(monkeypatch):
    monkeypatch.setattr(products, "SMALLEST", 1)
    monkeypatch.setattr(products, "processor", SimpleNamespace(has_avx512=lambda: True))


def laid_out(layout, *shape, dtype):
    """Small integers, whose products are exact, with NaN between and around them in memory."""
    if layout == "transposed":
        return laid_out("dense", shape[0], shape[2], shape[1], dtype=dtype).mT
    if layout == "repeated":
        return laid_out("dense", 1, *shape[1:], dtype=dtype).expand(shape)
    if layout == "one row":
        return laid_out("dense", shape[0], 1, shape[2], dtype=dtype).expand(shape)
    values = torch.randint(-3, 4, shape).to(dtype)
    if layout == "dense":
        return values
    step = 2 if layout == "strided" else 1
    memory = torch.full((shape[0], shape[1] + 1, step * shape[2] + 3), math.nan, dtype=dtype)
    return memory[:, 1:, 1:-2:step].copy_(values)


layouts = st.sampled_from(["dense", "transposed", "repeated", "one row", "cropped", "strided"])
sides = st.sampled_from([1, 2, 5, 16, 17, 48, 67, 130, 541])


@settings(max_examples=30)
@given(
    st.tuples(st.integers(1, 3), sides, sides, sides),
    layouts,
    layouts,
    st.none() | layouts,
    st.booleans(),
)
@example((1, 13, 5003, 40), "transposed", "cropped", "one row", False)
@example((2, 40, 2049, 3), "transposed", "dense", None, True)
@example((3, 600, 300, 77), "cropped", "transposed", "cropped", False)
def test_the_loop_multiplies_exactly_as_numpy_does(shape, left, right, added, double):
    (batch, rows, terms, columns), dtype = shape, torch.float64 if double else torch.float32
    a = laid_out(left, batch, rows, terms, dtype=dtype)
    b = laid_out(right, batch, terms, columns, dtype=dtype)
    addend = added and laid_out(added, batch, rows, columns, dtype=dtype)
    expected = a.numpy() @ b.numpy() + (0 if addend is None else addend.numpy())
    np.testing.assert_array_equal(multiply(a, b, addend), expected)


def test_a_long_sum_rounds_alike_on_any_number_of_threads():
    a, b = torch.randn(1, 9001, 24).mT, torch.randn(1, 9001, 32)
    alone = multiply(a, b)
    torch.set_num_threads(3)
    assert torch.equal(multiply(a, b), alone)
    assert_close(alone, (a.double() @ b.double()).float(), rtol=0, atol=3e-4)


def test_wrong_shapes_are_refused_before_memory_is_read(always_looped):
    for shapes in [(2, 3, 4), (2, 5, 6)], [(2, 3, 4), (1, 4, 6)], [(2, 3, 4), (2, 4, 6), (5,)]:
        with pytest.raises(RuntimeError):
            product(*map(torch.ones, shapes))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_products_have_first_second_batched_and_forward_derivatives(always_looped):
    shapes = (2, 3, 3), (2, 3, 3), (3,)
    operands = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert "_Product" in product(*operands).grad_fn.name()
    checks = {"check_batched_grad": True, "fast_mode": True}
    assert torch.autograd.gradcheck(product, operands, check_forward_ad=True, **checks)
    assert torch.autograd.gradgradcheck(product, operands, **checks)


def test_a_dense_result_may_be_overwritten(always_looped):
    layer, x = Dense(4, 9), torch.randn(3, 4)
    layer(x).relu_().sum().backward()
    assert_close(layer.bias.grad, (x @ layer.weight.T + layer.bias > 0).sum(0).float())


@pytest.mark.parametrize(
    ("name", "arguments"), [("fno", {"modes": 2, "width": 3}), ("afno", {"patch": 2, "width": 4})]
)
def test_a_network_trains_alike_through_the_loop(name, arguments, request):
    network = create(name, in_channels=2, out_channels=1, depth=1, **arguments)
    x = torch.randn(2, 2, 5, 6)

    def step():
        y = network(x)
        return y, *torch.autograd.grad(y.square().sum(), network.parameters())

    expected = step()
    request.getfixturevalue("always_looped")
    assert_close(step(), expected)


def test_float64_jets_are_the_same_through_the_loop(request):
    network = create("mlp", in_features=2, out_features=1, width=5, depth=2).double()
    x = torch.rand(7, 2, dtype=torch.float64)

    def step():
        y = differentiate(network, x, [(0, 0)])
        return y, *torch.autograd.grad((y[0, 0] * y[()]).sum(), network.parameters())

    expected = step()
    request.getfixturevalue("always_looped")
    assert_close(step(), expected)


def scaled_and_summed(x, constants):
    return [x[0] * constants[0], x[1] + constants[1]]


@pytest.mark.parametrize(("rows", "channels"), [(1, 1), (9001, 3), (700, 32), (1203, 37)])
def test_a_sweep_keeps_to_the_channels(rows, channels):
    x, constants = torch.randint(9, (2, rows, channels)).float(), torch.rand(2, channels).round()
    y = torch.empty(1, rows, channels)
    torch.set_num_threads(2)
    (sums,) = sweep(scaled_and_summed, [x], [y], constants, sums=1)
    assert torch.equal(y[0], x[0] * constants[0])
    assert torch.equal(sums.float(), (x[1] + constants[1]).sum(0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_compiled_error_function_is_accurate(dtype):
    z = torch.cat([torch.linspace(-9, 9, 5001), torch.tensor([1e30, -math.inf, math.nan])])
    z, y = z.to(dtype)[None], torch.empty(1, len(z), dtype=dtype)
    sweep(lambda x: [x[0].erf()], [z], [y])
    unit = torch.finfo(dtype).eps
    assert_close(y.double(), z.double().erf(), rtol=0, atol=16 * unit, equal_nan=True)
