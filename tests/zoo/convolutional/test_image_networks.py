import itertools

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from zoo.convolutional.batch_norm import BatchNorm
from zoo.errors import InputError
from zoo.registry import create

grids = pytest.mark.parametrize("grid", [(11,), (7, 10), (3, 5, 4)])


def build(name, grid, **options):
    torch.manual_seed(0)
    small = {"in_channels": 2, "out_channels": 3, "width": 3, "blocks": 2, "activation": "tanh"}
    network = create(name, boundaries=["closed"] * len(grid), **small | options).double()
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return network, torch.randn(2, 2, *grid, dtype=torch.float64)


def convolve(layer, x, stride=1, transposed=False):
    kernel = layer.kernel().transpose(0, 1) if transposed else layer.kernel()
    function = getattr(functional, f"conv{'_transpose' * transposed}{x.dim() - 2}d")
    return function(x, kernel, layer.bias, stride, 1)


def stage(layer, x, **options):
    h = convolve(layer.conv, x, **options).movedim(1, -1)
    variance, mean = torch.var_mean(h.flatten(0, -2), 0, correction=0)
    h = (h - mean) / (variance + 1e-5).sqrt() * layer.norm.weight + layer.norm.bias
    return h.tanh().movedim(-1, 1)


def blocks(network, x):
    for block in network.blocks:
        x = x + stage(block.second, stage(block.first, x))
    return x


def shuffle(x):
    fine = x.new_empty(len(x), 3, *(2 * n for n in x.shape[2:]))
    corners = itertools.product([0, 1], repeat=x.dim() - 2)
    for corner, part in zip(corners, x.split(3, 1), strict=True):
        fine[..., *(slice(start, None, 2) for start in corner)] = part
    return fine


@grids
@pytest.mark.parametrize("upscale", [1, 4])
def test_pix2pix_follows_its_formula(grid, upscale):
    network, x = build("pix2pix", grid, levels=2, upscale=upscale)
    half = stage(network.down[0], stage(network.first, x), stride=2)
    h = blocks(network, stage(network.down[1], half, stride=2))
    for layer, shape in zip(network.up, [half.shape[2:], grid], strict=True):
        h = stage(layer, h, stride=2, transposed=True)[..., *map(slice, shape)]
    for layer in network.refine:
        h = stage(layer, h, stride=2, transposed=True)
    assert h.shape[2:] == tuple(upscale * n for n in grid)
    assert_close(network(x), convolve(network.last, h))


@grids
@pytest.mark.parametrize("upscale", [1, 4])
def test_srresnet_follows_its_formula(grid, upscale):
    network, x = build("srresnet", grid, upscale=upscale)
    h = blocks(network, convolve(network.first.conv, x).tanh())
    for layer in network.refine:
        h = shuffle(convolve(layer, h)).tanh()
    assert h.shape[2:] == tuple(upscale * n for n in grid)
    assert_close(network(x), convolve(network.last, h))


def test_batch_norm_keeps_the_running_statistics_of_torchs():
    ours, stock, x = BatchNorm(3), torch.nn.BatchNorm3d(3), 2 + torch.randn(2, 3, 4, 3, 5)
    assert_close(ours(x), stock(x))
    lone = x[:1, :, :1, :1, :1]
    assert_close(ours(lone), stock.eval()(lone))
    assert_close(ours.eval()(x), stock(x))


@pytest.mark.parametrize("name", ["pix2pix", "srresnet"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"upscale": 3}, "power of two"),
        ({"upscale": 0}, "upscale must be"),
        ({"outer_size": 4}, "odd"),
    ],
)
def test_mistakes_are_named(name, options, message):
    with pytest.raises(InputError, match=message):
        build(name, (4, 4), **options)
