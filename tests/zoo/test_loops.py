"""What every compiled loop must withstand, against the torch code."""

import copy
import itertools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.autograd.graph import saved_tensors_hooks
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from zoo.algebra import Algebra
from zoo.convolutional import batch_norm
from zoo.jets import differentiate
from zoo.layers import activation, convolution, products
from zoo.layers.actions import GeometricProduct
from zoo.layers.activation import activate
from zoo.layers.convolution import Convolution
from zoo.layers.dense import Dense
from zoo.layers.gates import MSiLU
from zoo.layers.norms import GradeNorm, GroupNorm
from zoo.layers.winograd import dispatch as winograd
from zoo.loops import compiler, processor

pytestmark = pytest.mark.skipif(not processor.is_supported(), reason="the loops do not run here")


class Through(nn.ModuleList):
    def __init__(self, function, *layers):
        super().__init__(layers)
        self.function = function

    def forward(self, x):
        return self.function(x, *self)


def gated(x, norm, gate):
    return activate(gate, x, norm)


def built(x, layer):
    return layer.kernel().view_as(x)


def curvature(x, network):
    return differentiate(network, x, [(0, 0)])[0, 0]


SHAPE = 4, 12, 16, 16
LAYERS = {
    "real pair": lambda: Through(gated, GroupNorm(1, 12), nn.GELU()),
    "geometric pair": lambda: Through(gated, GradeNorm(4, 3), MSiLU(4, 3)),
    "kernels": lambda: Through(
        built, Convolution(3, 1, 16, ["closed"] * 2, GeometricProduct(Algebra(2)), bias=False)
    ),
    "winograd": lambda: Convolution(12, 12, 3, ["closed"] * 2),
    "product": lambda: Through(lambda x, d: products.product(x[0], d.weight * x[1]), Dense(16, 16)),
    "batch norm": lambda: Through(
        lambda x, norm: norm.gated(x, functional.gelu), batch_norm.BatchNorm(12)
    ),
    "jets": lambda: Through(curvature, nn.Sequential(nn.Linear(16, 16), nn.Tanh())),
}
every_layer = pytest.mark.parametrize("name", LAYERS)


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    torch.manual_seed(0)
    for module in activation, convolution, winograd, products, batch_norm:
        monkeypatch.setattr(module, "SMALLEST", 1)


@pytest.fixture
def without_loops(monkeypatch):
    def call(function, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(processor, "is_supported", lambda: False)
            patch.setattr(compiler, "_compiled", None)
            return function(*arguments)

    return call


def gradients(loss, layer, **options):
    return torch.autograd.grad(loss, list(layer.parameters()), allow_unused=True, **options)


def assert_near(found, expected):
    for value, reference in zip(found, expected, strict=True):
        if value is not None or reference is not None:
            assert (value - reference).norm() <= 1e-4 * reference.norm()


LOSSES = {
    "no memory": lambda y: y.sgn().sum(),
    "sparse": lambda y: y.gather(0, torch.zeros(1, 2, *y.shape[2:]).long(), sparse_grad=True).sum(),
    "expanded": lambda y: y.sum(-1).square().sum(),
}


@pytest.mark.parametrize(
    ("name", "loss"),
    [*itertools.product(LAYERS, ["no memory", "expanded"]), ("geometric pair", "sparse")],
)
def test_gradients_that_are_not_dense(name, loss, without_loops):
    layer, x = LAYERS[name](), torch.randn(SHAPE)
    found = gradients(LOSSES[loss](layer(x)), layer)
    y = without_loops(layer.double(), x.double())
    (direction,) = torch.autograd.grad(LOSSES[loss](y), y)
    direction = torch.zeros_like(y).add_(direction)
    assert_near(found, without_loops(gradients, (y * direction).sum(), layer))


@pytest.mark.parametrize("name", ["real pair", "batch norm", "winograd", "product"])
def test_a_layer_used_twice_has_a_recorded_gradient(name, without_loops):
    layer, x = LAYERS[name](), torch.randn(SHAPE)

    def derivatives(layer, x):
        y = layer(layer(x) + x)
        first = gradients(y.square().sum(), layer, create_graph=True)
        return *first, *gradients(first[0].square().sum(), layer)

    assert_near(derivatives(layer, x), without_loops(derivatives, layer.double(), x.double()))


@every_layer
def test_saved_tensors_may_be_strided_or_made_again_and_used_twice(name, without_loops):
    layer, x = LAYERS[name](), torch.randn(SHAPE)
    expected = without_loops(lambda: gradients(layer(x).square().sum(), layer))
    with saved_tensors_hooks(lambda t: torch.stack([t, t + 1], -1), lambda t: t[..., 0]):
        strided = layer(x)
    for y in strided, checkpoint(layer, x, use_reentrant=False):
        for _ in range(2):
            assert_near(gradients(y.square().sum(), layer, retain_graph=True), expected)


@pytest.mark.parametrize("name", ["real pair", "geometric pair", "kernels", "jets"])
def test_saved_tensors_of_another_dtype_are_refused(name):
    layer = LAYERS[name]()
    with saved_tensors_hooks(lambda t: t.half(), lambda t: t):
        y = layer(torch.randn(SHAPE))
    with pytest.raises(RuntimeError):
        y.sum().backward()


@pytest.mark.parametrize("name", [name for name in LAYERS if name != "kernels"])
def test_a_nan_reaches_the_output_and_the_gradient(name):
    layer, x = LAYERS[name](), torch.randn(SHAPE)
    x[0, 1, 2, 3] = torch.nan
    y = layer(x)
    assert y.isnan().any()
    assert gradients(y.sum(), layer)[0].isnan().any()


@every_layer
def test_threads_may_compile_and_run_side_by_side(name):
    layer, x = LAYERS[name](), torch.randn(SHAPE)
    compiler._compiled.cache_clear()
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda layer: layer(x), [copy.deepcopy(layer) for _ in range(3)]))
    assert_close(found, [layer(x)] * 3, rtol=0, atol=0)


def test_jets_in_overlapping_threads_leave_the_compiler_working():
    graphs, both, first_left = [], threading.Barrier(2), threading.Event()
    compiled = torch.compile(lambda x: x + 1, backend=lambda graph, _: graphs.append(1) or graph)

    def work(first):
        def function(x):
            entered.set()
            both.wait(10)
            assert first or first_left.wait(10)
            return x.sin()

        assert first or entered.wait(10)
        differentiate(function, torch.ones(2, 1), [(0,)])
        first_left.set()

    entered = threading.Event()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, [True, False]))
    compiled(torch.ones(1))
    assert graphs


@pytest.mark.parametrize("name", ["geometric pair", "kernels"])
def test_batched_gradients_are_refused_rather_than_wrong(name):
    layer = LAYERS[name]()
    y = layer(torch.randn(SHAPE))
    with pytest.raises(RuntimeError):
        gradients(y, layer, grad_outputs=torch.randn(2, *SHAPE), is_grads_batched=True)


def test_an_input_is_not_made_again_from_what_has_changed():
    layer, x = Convolution(12, 5, 3, ["closed"] * 2), torch.randn(4, 16, 16, 12).movedim(-1, 1)
    h = activate(MSiLU(4, 3), x)
    x.zero_()
    expected = functional.conv2d(h, layer.kernel(), layer.bias, padding=1)
    assert_near(gradients(layer(h).sum(), layer), gradients(expected.sum(), layer))


def test_global_hooks_still_run():
    gate, called = MSiLU(4, 3), []
    with nn.modules.module.register_module_forward_hook(lambda layer, *_: called.append(layer)):
        activate(gate, torch.randn(SHAPE))
    assert called == [gate]


def test_a_batch_norm_needs_no_parameters():
    x, norm = torch.randn(SHAPE), batch_norm.BatchNorm(12, affine=False)
    expected = functional.gelu(functional.batch_norm(x, None, None, training=True))
    assert_close(norm.gated(x, functional.gelu), expected)


@pytest.mark.parametrize(
    ("system", "capability", "threads"),
    [
        ("darwin", "DEFAULT", 1),
        ("win32", "AVX512", 1),
        ("linux", "SVE256", 1),
        ("linux", "AVX2", 0),
    ],
)
def test_other_machines_keep_the_torch_code(system, capability, threads, monkeypatch):
    monkeypatch.setattr(processor, "_capability", lambda: capability)
    monkeypatch.setattr(processor, "openmp", lambda: threads)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        supported = processor.is_supported.__wrapped__()
    assert not supported


WITH_AVX2 = """
import torch
from zoo.loops import compiler, processor
from zoo.registry import create

torch.manual_seed(0)
network = create("gca-resnet", in_channels=3, out_channels=3, width=14, blocks=1)
x = torch.randn(2, 3, 9, 11)

def results(x):
    y = network(x)
    return torch.cat([t.flatten() for t in (y, *torch.autograd.grad(y, network.parameters(), x))])

found = results(x)
assert compiler._compiled.cache_info().currsize and not processor.has("avx512f")
network.double()
assert found.dist(results(x.double())) < 1e-4 * found.norm()
"""


def test_the_loops_run_with_avx2_alone():
    environment = os.environ | {"ATEN_CPU_CAPABILITY": "avx2"}
    subprocess.run([sys.executable, "-c", WITH_AVX2], check=True, timeout=300, env=environment)
