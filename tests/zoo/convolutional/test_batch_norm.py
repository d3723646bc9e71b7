import pytest
import torch
from torch import nn
from torch.testing import assert_close

from zoo.convolutional import batch_norm
from zoo.convolutional.batch_norm import BatchNorm
from zoo.layers.nonlinearities import nonlinearity
from zoo.loops import processor

pytestmark = pytest.mark.skipif(not processor.is_supported(), reason="the loops do not run here")


@pytest.fixture(autouse=True)
def always_fused(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(batch_norm, "SMALLEST", 1)


@pytest.mark.parametrize(("activation", "mean"), [("relu", 0), ("gelu", 0), ("silu", 300)])
def test_the_fused_norm_trains_as_torchs_does(activation, mean):
    ours, stock, gate = BatchNorm(5), nn.BatchNorm2d(5).double(), nonlinearity(activation)
    nn.init.normal_(ours.weight), nn.init.normal_(ours.bias)
    stock.load_state_dict(ours.state_dict())
    x = (mean + torch.randn(3, 5, 41, 33)).requires_grad_()
    y, expected = ours.gated(x, gate), gate(stock(x.double()))
    assert "_Gated" in y.grad_fn.next_functions[0][0].name()
    direction = torch.randn(y.shape)
    found = y, *torch.autograd.grad(y, [x, *ours.parameters()], direction)
    expected = expected, *torch.autograd.grad(expected, [x, *stock.parameters()], direction)
    for value, reference in zip(found, expected, strict=True):
        assert value.dist(reference) < 1e-6 * (1 + mean / 10) * reference.norm()
    assert_close(ours.state_dict(), stock.state_dict(), check_dtype=False, rtol=1e-6, atol=1e-6)
    assert_close(ours.eval().gated(x, gate), gate(stock.eval()(x.double())).float())


def test_the_fused_norm_has_second_and_batched_derivatives():
    norm, x = BatchNorm(2).double(), torch.randn(3, 2, 4, dtype=torch.float64, requires_grad=True)

    def function(x):
        return norm.gated(x, nonlinearity("gelu"))

    assert torch.autograd.gradcheck(function, x, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, x)


def test_hooks_on_the_norm_still_run():
    norm, calls = BatchNorm(2), []
    norm.register_forward_hook(lambda *_: calls.append(1))
    norm.gated(torch.randn(3, 2, 4), nonlinearity("relu"))
    assert calls == [1]
