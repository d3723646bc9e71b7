"""Winograd's convolution against torch's direct sum in float64."""

import copy

import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from zoo.layers.activation import activate
from zoo.layers.convolution import Convolution
from zoo.layers.gates import MSiLU
from zoo.layers.winograd import by_channels, by_tiles, dispatch
from zoo.loops import processor
from zoo.registry import create

pytestmark = pytest.mark.skipif(
    not (processor.is_supported() and processor.has_avx512()), reason="the loops need AVX-512"
)


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    torch.manual_seed(0)
    for name in "SMALLEST", "TILES", "CHANNELS", "FEWEST_TILES":
        monkeypatch.setattr(dispatch, name, 0)
    monkeypatch.setattr(processor, "has", lambda _: False)


@pytest.fixture
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


def results(y, inputs):
    direction = torch.randn(y.shape, generator=torch.Generator().manual_seed(1))
    return y, *torch.autograd.grad(y, inputs, direction.to(y.dtype))


def assert_near(found, expected, tolerance):
    for value, reference in zip(found, expected, strict=True):
        assert (value - reference).norm() < tolerance * reference.norm()


@pytest.mark.parametrize("threads", [1, 2], indirect=True)
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("scheme", [by_tiles, by_channels])
@pytest.mark.parametrize(
    ("batch", "inputs", "outputs", "grid", "padding"),
    [
        (1, 1, 1, (3, 3), (1, 1)),
        (3, 37, 83, (9, 14), (1, 0)),
        (2, 16, 64, (6, 8), (0, 1)),
        (5, 50, 3, (23, 21), (1, 1)),
        (1, 112, 17, (5, 7), (0, 0)),
    ],
)
def test_outputs_and_gradients(
    batch, inputs, outputs, grid, padding, scheme, mixed, threads, monkeypatch
):
    monkeypatch.setattr(dispatch, "_scheme", lambda *_: scheme)
    shapes = (batch, inputs, *grid), (outputs, inputs, 3, 3), (outputs,)
    tensors = [torch.randn(shape, requires_grad=True) for shape in shapes]
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        y = dispatch.convolve(*tensors, padding)
    assert y.dtype == (torch.bfloat16 if mixed else torch.float32)
    expected = functional.conv2d(*(tensor.double() for tensor in tensors), padding=padding)
    assert_near(results(y, tensors), results(expected, tensors), 1e-2 if mixed else 3e-6)


def test_a_nan_stays_in_its_sample():
    x = torch.randn(3, 5, 7, 7)
    x[1, :, [0, -1]] = torch.nan
    y = dispatch.convolve(x, torch.randn(5, 5, 3, 3), None, (1, 1))
    assert y.isnan().flatten(1).any(1).tolist() == [False, True, False]


def test_what_the_loops_cannot_read_is_left_to_torch():
    x, kernel = torch.randn(1, 4, 8, 8), torch.randn(5, 4, 3, 3)
    for arguments in (
        (x[:, :3], kernel, None),
        (x, kernel, torch.ones(4)),
        (x, kernel[..., :2], None),
        (x.double(), kernel.double(), None),
        (x.bfloat16(), kernel, None),
        (x.to("meta"), kernel.to("meta"), None),
    ):
        assert dispatch.convolve(*arguments, (1, 1)) is None


@pytest.mark.parametrize("name", ["unet", "clifford-unet", "gca-unet"])
@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_network_follows_float64(name, checkpointed):
    options = {"width": 6, "multipliers": [1, 2], "blocks": 1, "boundaries": ["closed", "periodic"]}
    network, x = create(name, in_channels=6, out_channels=3, **options), torch.randn(2, 6, 18, 20)
    exact = copy.deepcopy(network).double()
    y = checkpoint(network, x, use_reentrant=False) if checkpointed else network(x)
    assert "Convolve" in y.grad_fn.name()
    expected = results(exact(x.double()), list(exact.parameters()))
    assert_near(results(y, list(network.parameters())), expected, 1e-4)


def test_real_networks_have_second_derivatives_and_batched_gradients():
    network = create("resnet", in_channels=2, out_channels=1, width=8, blocks=1)

    def derivatives(network, x):
        y = network(x.requires_grad_()).sum((1, 2, 3))
        both = torch.eye(2, dtype=y.dtype)
        batched = torch.autograd.grad(y, x, both, retain_graph=True, is_grads_batched=True)
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        weight = network.blocks[0].conv1.weight
        return *batched, *torch.autograd.grad(slope.square().sum(), [x, weight])

    x = torch.randn(2, 2, 16, 17)
    assert_near(derivatives(network, x), derivatives(network.double(), x.double()), 1e-4)


@pytest.mark.parametrize("changed", [False, True])
def test_a_gated_input_is_made_again_unless_it_was_changed(changed):
    gate, layer = MSiLU(4, 3), Convolution(12, 5, 3, ["closed"] * 2)
    h = activate(gate, torch.randn(2, 12, 16, 16))
    y = layer(h.mul_(2) if changed else h)
    assert any(saved.data_ptr() == h.data_ptr() for saved in y.grad_fn.saved_tensors) == changed
    expected = functional.conv2d(h, layer.kernel(), layer.bias, padding=1)
    assert_near(results(y, [layer.weight]), results(expected, [layer.weight]), 1e-5)
