"""The compiled loops against the torch code that they stand in for."""

import copy
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from zoo.algebra import Algebra
from zoo.errors import InputError
from zoo.layers import activation, convolution
from zoo.layers.actions import GeometricProduct, GroupAction, QuaternionRotation
from zoo.layers.activation import activate
from zoo.layers.convolution import Convolution, small_kernels
from zoo.layers.gates import MSiLU
from zoo.layers.norms import GradeNorm, GroupNorm, WhiteningNorm
from zoo.loops import arrays, compiler, gpu, processor
from zoo.registry import create

pytestmark = pytest.mark.skipif(not processor.is_supported(), reason="the loops do not run here")


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(activation, "SMALLEST", 1)
    monkeypatch.setattr(convolution, "SMALLEST", 1)


def one_lane(both, first, last, *arguments):
    scalars = [
        gpu.Scalars(a.builder, a.address, a.dtype) if isinstance(a, arrays.Array) else a
        for a in arguments
    ]
    both[0](both[1], first, last, *scalars)


@pytest.fixture(params=["cpu", "imitated gpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def anywhere(request, monkeypatch):
    """On each device. The imitation runs a GPU's loops on the CPU."""
    if request.param == "imitated gpu":
        monkeypatch.setattr(processor, "is_gpu", lambda x: True)
        monkeypatch.setattr(gpu, "run", lambda *all: compiler.run(one_lane, all[:2], *all[2:]))
    monkeypatch.setenv("FIELDZOO_GPU_LOOPS", "1")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    with torch.device("cuda" if request.param == "cuda" else "cpu"):
        yield


on_each_device = pytest.mark.usefixtures("anywhere")


def results(y, inputs):
    direction = torch.randn(y.shape, generator=torch.Generator().manual_seed(1), device="cpu")
    return y, *torch.autograd.grad(y, inputs, direction.to(y))


def assert_near(found, expected, tolerance):
    for value, reference in zip(found, expected, strict=True):
        assert (value - reference).norm() < tolerance * reference.norm()


PAIRS = {
    "gate": (3, lambda n: (nn.Identity(), MSiLU(n, 3))),
    "centring": (3, lambda n: (GradeNorm(n, 3), MSiLU(n, 3))),
    "whitening": (4, lambda n: (WhiteningNorm(n, 4), nn.GELU())),
    "real": (1, lambda n: (GroupNorm(1, n), nn.GELU())),
}
every_pair = pytest.mark.parametrize("pair", PAIRS)
both_dtypes = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])


def randomised(pair, features):
    layers = nn.Sequential(*PAIRS[pair][1](features))
    for parameter in layers.parameters():
        parameter.data.normal_()
    return layers


@both_dtypes
@pytest.mark.parametrize(
    ("batch", "features", "grid", "margin"),
    [
        (1, 1, (7,), 0),
        (3, 5, (9, 11), 1),
        (2, 32, (4, 4), 0),
        (5, 4, (2, 3, 2), 2),
        (2, 33, (30,), 3),
        (2, 17, (5, 1), 1),
        (2, 3, (4, 2), 3),
        (2, 2, (2, 7, 5), 1),
    ],
)
@every_pair
@on_each_device
def test_norm_and_gate(pair, batch, features, grid, margin, dtype):
    layers, channels = randomised(pair, features), features * PAIRS[pair][0]
    # The blades are correlated, and their means are not zero.
    x = torch.randn(batch, channels, *grid) + torch.randn(batch, 1, *grid) + 1
    x, exact = x.to(dtype).requires_grad_(), copy.deepcopy(layers).double()
    y = activate(layers[1], x, layers[0], margin=margin)
    assert ("Activate" in y.grad_fn.name()) == (margin <= grid[-1])
    assert y.dtype == dtype
    around = torch.arange(-margin, grid[-1] + margin) % grid[-1]
    expected = results(exact(x.double())[..., around], [x, *exact.parameters()])
    tolerance = 1e-5 if dtype == torch.float32 else 2e-2
    assert_near(results(y, [x, *layers.parameters()]), expected, tolerance)


@pytest.mark.parametrize("pair", ["whitening", "real"])
@on_each_device
def test_a_large_mean_does_not_spoil_the_variance(pair):
    norm, gate = layers = randomised(pair, 4)
    x = torch.randn(2, 4 * PAIRS[pair][0], 40, 50) + 1000
    assert_near([activate(gate, x, norm)], [layers.double()(x.double())], 1e-3)


@both_dtypes
@pytest.mark.parametrize("size", [0, 1, 1e4])
@every_pair
@on_each_device
def test_equal_blades_and_zeros_stay_finite(pair, size, dtype):
    norm, gate = layers = randomised(pair, 3)
    x = size * torch.randn(2, 1, 24, 47).repeat(1, 3 * PAIRS[pair][0], 1, 1)
    x = x.to(dtype).requires_grad_()
    found = results(activate(gate, x, norm), [x, *layers.parameters()])
    assert all(value.isfinite().all() for value in found)


@both_dtypes
@on_each_device
def test_saturated_gates_and_nans(dtype):
    gate = MSiLU(1, 3)
    gate.weight.data.fill_(1)
    x = torch.tensor([-1e30, -1e4, -30, -20, 0, 20, 30, 1e4, 1e30, torch.nan]).expand(1, 3, -1)
    assert_close(activate(gate, x.to(dtype)), gate(x.to(dtype)), equal_nan=True)


@pytest.mark.parametrize("blades", [1, 2, 3, 4])
@pytest.mark.parametrize("by_instruction", [False, True])
def test_bfloat16_is_rounded_as_by_torch_and_nothing_else_is_written(
    by_instruction, blades, monkeypatch
):
    def rounding(_, first, last, source, target, count):
        target.store(source.load(blades, count), count)

    if not by_instruction:
        monkeypatch.setattr(arrays, "has", lambda _: False)
    x = torch.randn(16 * blades)
    x[:6] = torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, 3.4e38, -torch.inf, torch.nan, 0])
    for count in 7, 16:
        y, size = torch.ones(len(x), dtype=torch.bfloat16), count * blades
        compiler.run(rounding, None, 1, x, y, count)
        assert_close(y[:size], x[:size].bfloat16(), rtol=0, atol=0, equal_nan=True)
        assert (y[size:] == 1).all()


@on_each_device
def test_gelu_over_its_whole_range():
    norm, values = GroupNorm(1, 2003), torch.linspace(-12, 12, 2001)
    norm.bias.data = torch.cat([values, torch.tensor([-1e30, 1e30])])
    y = activate(nn.GELU(), torch.zeros(1, 2003, 1), norm).flatten()
    exact = nn.functional.gelu(norm.bias.double())
    found, expected = (torch.autograd.grad(v.sum(), norm.bias)[0] for v in (y, exact))
    assert_close(y, exact.float(), rtol=1e-6, atol=1e-6)
    assert_close(found, expected, rtol=0, atol=1e-6)


def test_hooks_still_run():
    gate, calls = MSiLU(1, 3), []
    gate.register_forward_hook(lambda *_: calls.append(1))
    activate(gate, torch.randn(1, 3, 4))
    assert calls


def rotations(*signature, epsilon=0.0):
    algebra = Algebra(*signature)
    return GroupAction(algebra, algebra.blades_of(0, 2), algebra.blades_of(1), epsilon)


ACTIONS = {
    "rotors": lambda: rotations(3),
    "short rotors": lambda: rotations(3, epsilon=0.1),
    "plane rotors": lambda: rotations(2),
    "motors": lambda: rotations(2, 0, 1, epsilon=0.1),
    "product": lambda: GeometricProduct(Algebra(2)),
    "quaternions": lambda: QuaternionRotation(0.1),
}


@pytest.mark.parametrize("name", ACTIONS)
@on_each_device
def test_kernels(name):
    action = ACTIONS[name]()
    layers = nn.ModuleList(
        Convolution(inputs, outputs, size, ["closed"] * axes, action, bias=False, **ends)
        for inputs, outputs, size, axes, ends in [
            (19, 7, 3, 2, {}),
            (1, 1, 1, 1, {}),
            (2, 3, 2, 3, {"in_blades": 2}),
            (16, 2, 1, 2, {"out_blades": 1}),
        ]
    )
    for parameter in layers.parameters():
        parameter.data.normal_()
    assert "Fused" in layers[0].kernel().grad_fn.name()
    for layer, exact in zip(layers, copy.deepcopy(layers).double(), strict=True):
        expected = results(exact.kernel(), [exact.weight])
        for kernel in layer.kernel(), small_kernels(layers)[layer]:
            assert_near(results(kernel, [layer.weight]), expected, 1e-5)


def test_a_kernel_is_rounded_as_autocast_would():
    layer, x = Convolution(5, 4, 3, ["closed"] * 2, rotations(3)), torch.randn(2, 15, 4, 4)
    with torch.autocast("cpu", torch.bfloat16):
        found, expected = layer(x), layer(x, {layer: layer.kernel()})
    assert_close(results(found, [layer.weight]), results(expected, [layer.weight]), rtol=0, atol=0)


def test_a_subclass_keeps_its_own_formula():
    class Doubled(GeometricProduct):
        def matrices(self, parameters):
            return 2 * super().matrices(parameters)

    layer = Convolution(2, 2, 3, ["closed"], GeometricProduct(Algebra(2)))
    kernel, layer.action = layer.kernel(), Doubled(Algebra(2))
    assert_close(layer.kernel(), 2 * kernel)


@on_each_device
def test_a_nan_spoils_only_its_own_tap():
    layer = Convolution(40, 1, 1, ["closed"], rotations(3))
    layer.weight.data[2, 0, 0, 17] = torch.nan
    spoilt = layer.kernel().isnan()
    assert spoilt[:, 51:54].all()
    assert spoilt.sum() == 9


@pytest.mark.parametrize("name", ["0.weight", "0.bias", "1.weight", "1.bias"])
def test_parameters_of_the_wrong_size_never_reach_the_loops(name):
    layers = torch.nn.Sequential(GradeNorm(4, 3), MSiLU(4, 3))
    layers.get_parameter(name).data = torch.ones(2)
    with pytest.raises((RuntimeError, InputError)):
        activate(layers[1], torch.randn(2, 12, 5), layers[0])


@pytest.mark.parametrize("side", [4, 64])
@pytest.mark.parametrize("name", ["gca-resnet", "clifford-resnet"])
@on_each_device
def test_second_derivatives_are_refused_rather_than_wrong(name, side):
    network = create(name, in_channels=3, out_channels=3, width=4, blocks=1)
    x = torch.randn(1, 3, side, side, requires_grad=True)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(network(x).sum(), x, create_graph=True)


@on_each_device
def test_real_networks_have_second_derivatives():
    options = {"width": 4, "blocks": 1, "boundaries": ["periodic"] * 2}
    network, x = create("resnet", in_channels=2, out_channels=1, **options), torch.randn(2, 2, 5, 6)

    def curvatures(network, x):
        (slope,) = torch.autograd.grad(network(x.requires_grad_()).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), [x, network.blocks[0].norm1.weight])

    assert_near(curvatures(network, x), curvatures(network.double(), x.double()), 1e-4)


@pytest.mark.parametrize("name", ["unet", "clifford-unet", "rotational-unet", "gca-unet"])
@on_each_device
def test_a_network_trains_alike_without_the_loops(name, monkeypatch):
    options = {"width": 16, "multipliers": [1, 1], "boundaries": ["periodic"] * 2}
    network = create(name, in_channels=6, out_channels=3, **options)
    x, parameters = torch.randn(2, 6, 8, 10), list(network.parameters())
    found = results(network(x), parameters)
    with torch.inference_mode():
        assert_close(network(x), found[0])
    monkeypatch.setattr(processor, "is_supported", lambda: False)
    monkeypatch.setattr(processor, "is_gpu", lambda x: False)
    assert_near(found, results(network(x), parameters), 1e-4)


@pytest.mark.parametrize("name", ["unet", "clifford-unet", "rotational-unet", "gca-unet"])
def test_the_loops_of_a_network_compile_for_a_gpu_and_call_no_library(name, monkeypatch):
    found = {}

    def run(loop, formula, items, *arguments):
        found[loop, formula, tuple(getattr(a, "dtype", None) for a in arguments)] = None

    monkeypatch.setattr(processor, "is_gpu", lambda x: True)
    monkeypatch.setattr(gpu, "run", run)
    network = create(name, in_channels=3, out_channels=3, width=2, multipliers=[1], blocks=1)
    with torch.autocast("cpu", torch.bfloat16):
        network(torch.randn(1, 3, 4, 4)).sum().backward()
    assert len(found) >= 4
    for text in (gpu.assembly(*loop) for loop in found):
        assert ".entry fieldzoo_" in text
        assert "st.global" in text
        assert ".extern" not in text


def test_a_gpu_runs_the_loops_only_when_asked(monkeypatch):
    on_gpu = SimpleNamespace(is_cuda=True, get_device=lambda: 0)
    monkeypatch.setattr(processor, "_serves", lambda device: True)
    monkeypatch.delenv("FIELDZOO_GPU_LOOPS", raising=False)
    assert not processor.is_gpu(on_gpu)
    monkeypatch.setenv("FIELDZOO_GPU_LOOPS", "1")
    assert processor.is_gpu(on_gpu)


LIFETIME = """
import os, sys, torch
from zoo.layers.activation import activate
from zoo.layers.norms import WhiteningNorm

gate, norm = torch.nn.GELU(), WhiteningNorm(4, 4)
x = torch.randn(5, 512, 16).mT.requires_grad_()

def results():
    y = activate(gate, x, norm)
    return torch.cat([t.flatten() for t in (y, *torch.autograd.grad(y, [x, norm.weight], x))])

with torch.no_grad():
    activate(gate, x[..., :8], norm)
assert "llvmlite" not in sys.modules
torch.set_num_threads(1)
expected = results()
torch.set_num_threads(2)
assert torch.equal(results(), expected)
if hasattr(os, "fork"):
    if not os.fork():
        torch.set_num_threads(1)
        os._exit(not torch.equal(results(), expected))
    assert os.wait()[1] == 0
"""


def test_llvm_is_loaded_late_and_threads_and_forks_change_nothing():
    subprocess.run([sys.executable, "-c", LIFETIME], check=True, timeout=120)
