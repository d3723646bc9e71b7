"""The numba loops against the torch code that they stand in for."""

import copy
import math
import os
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from zoo.algebra import Algebra
from zoo.errors import InputError
from zoo.layers.actions import Action, GroupAction
from zoo.layers.activation import activate
from zoo.layers.fused import dispatch, loops
from zoo.layers.gates import MSiLU
from zoo.layers.norms import GradeNorm
from zoo.registry import create


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(dispatch, "SMALLEST", 1)


def results(y, inputs):
    direction = torch.randn(y.shape, generator=torch.Generator().manual_seed(1))
    return y, *torch.autograd.grad(y, inputs, direction.to(y.dtype))


def assert_near(found, expected, tolerance):
    for value, reference in zip(found, expected, strict=True):
        assert (value - reference).norm() < tolerance * reference.norm()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
@pytest.mark.parametrize(
    "shape", [(1, 3, 7), (3, 15, 9, 11), (2, 96, 4, 4), (5, 12, 2, 3, 2), (2, 99, 30)]
)
@pytest.mark.parametrize("centred", [False, True])
def test_norm_and_gate(centred, shape, dtype, tolerance):
    n = shape[1] // 3
    layers = torch.nn.Sequential(GradeNorm(n, 3) if centred else torch.nn.Identity(), MSiLU(n, 3))
    for parameter in layers.parameters():
        parameter.data.normal_()
    x = (torch.randn(shape) + 1).to(dtype).requires_grad_()
    y, exact = activate(layers[1], x, layers[0]), copy.deepcopy(layers).double()
    assert "CentredGate" in y.grad_fn.name()
    assert y.dtype == dtype
    expected = results(exact(x.double()), [x, *exact.parameters()])
    assert_near(results(y, [x, *layers.parameters()]), expected, tolerance)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_saturated_gates_and_nans(dtype):
    gate = MSiLU(1, 3)
    gate.weight.data.fill_(1)
    x = torch.tensor([-1e30, -1e4, -30, -20, 0, 20, 30, 1e4, 1e30, torch.nan]).expand(1, 3, -1)
    assert_close(activate(gate, x.to(dtype)), gate(x.to(dtype)), equal_nan=True)


def test_hooks_still_run():
    gate, calls = MSiLU(1, 3), []
    gate.register_forward_hook(lambda *_: calls.append(1))
    activate(gate, torch.randn(1, 3, 4))
    assert calls


@pytest.mark.parametrize(("rows", "taps"), [(1, 5003), (7, 19)])
@pytest.mark.parametrize(("signature", "epsilon"), [((3,), 0.0), ((3,), 0.1), ((2, 0, 1), 0.1)])
def test_group_action(signature, epsilon, rows, taps):
    algebra = Algebra(*signature)
    action = GroupAction(algebra, algebra.blades_of(0, 2), algebra.blades_of(1), epsilon)
    parameters = torch.randn(5, taps, rows).mT.requires_grad_()
    matrices = action(parameters)
    assert "Fused" in matrices.grad_fn.name()
    expected = Action.forward(action.double(), parameters.double())
    assert_near(results(matrices, [parameters]), results(expected, [parameters]), 1e-5)


def test_a_nan_spoils_only_its_own_tap():
    algebra = Algebra(3)
    action = GroupAction(algebra, algebra.blades_of(0, 2), algebra.blades_of(1))
    parameters = torch.randn(5, 1, 40)
    parameters[2, 0, 17] = torch.nan
    spoilt = action(parameters.requires_grad_()).isnan()
    assert spoilt[:, :, 17].all()
    assert spoilt.sum() == 9


@pytest.mark.parametrize("name", ["0.weight", "0.bias", "1.weight", "1.bias"])
def test_parameters_of_the_wrong_size_never_reach_the_loops(name):
    layers = torch.nn.Sequential(GradeNorm(4, 3), MSiLU(4, 3))
    layers.get_parameter(name).data = torch.ones(2)
    with pytest.raises((RuntimeError, InputError)):
        activate(layers[1], torch.randn(2, 12, 5), layers[0])


@pytest.mark.parametrize("side", [4, 64])
@pytest.mark.parametrize("name", ["gca-resnet", "clifford-resnet"])
def test_second_derivatives_are_refused_rather_than_wrong(name, side):
    network = create(name, in_channels=3, out_channels=3, width=4, blocks=1)
    x = torch.randn(1, 3, side, side, requires_grad=True)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(network(x).sum(), x, create_graph=True)


def test_a_network_trains_alike_without_the_loops(monkeypatch):
    network = create("gca-unet", in_channels=6, out_channels=3, width=16, multipliers=[1, 1])
    x, parameters = torch.randn(2, 6, 16, 16), list(network.parameters())
    found = results(network(x), parameters)
    monkeypatch.setattr(dispatch, "SMALLEST", math.inf)
    assert_near(found, results(network(x), parameters), 1e-4)


def test_the_loops_run_with_nowhere_to_cache_them(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert loops.cached_jit(lambda x: x + 1, "uncached")(1) == 2


LIFETIME = """
import os, sys, torch
from zoo.layers.activation import activate
from zoo.layers.gates import MSiLU

gate, x = MSiLU(4, 3), torch.randn(3, 12, 512)
with torch.no_grad():
    activate(gate, x)
assert "numba" not in sys.modules
expected = activate(gate, x).detach().numpy()
torch.set_num_threads(2)
assert (activate(gate, x).detach().numpy() == expected).all()
assert torch.get_num_threads() == 2
if hasattr(os, "fork"):
    if not os.fork():
        torch.set_num_threads(1)
        os._exit(int((activate(gate, x).detach().numpy() != expected).any()))
    assert os.wait()[1] == 0
"""


def test_numba_is_loaded_late_and_threads_and_forks_change_nothing():
    environment = dict(os.environ, NUMBA_NUM_THREADS="3")
    subprocess.run([sys.executable, "-c", LIFETIME], check=True, timeout=120, env=environment)
