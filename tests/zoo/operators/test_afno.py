import math

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from zoo.registry import create

C, P = "closed", "periodic"


def build(**options):
    torch.manual_seed(0)
    small = {"in_channels": 2, "out_channels": 3, "width": 6, "depth": 2}
    network = create("afno", **small | options).double()
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return network


def on_parts(function, z):
    return torch.complex(function(z.real), function(z.imag))


def block_linear(layer, z):
    matrix = torch.block_diag(*torch.complex(*layer.weight.unbind(2)))
    return z @ matrix + torch.complex(*layer.bias.unbind(1)).flatten()


def mix(layer, v, periods, kept):
    dims = list(range(len(periods), 0, -1))
    z = torch.fft.rfftn(layer.norm1(v), periods[::-1], dims, "ortho")
    z = block_linear(layer.per_mode2, on_parts(functional.gelu, block_linear(layer.per_mode1, z)))
    z = on_parts(lambda part: part.sign() * (part.abs() - 0.05).clamp(min=0), z)
    for dim, period in enumerate(periods, 1):
        k = ((torch.fft.fftfreq if dim > 1 else torch.fft.rfftfreq)(period) * period).round()
        highest = math.floor(kept * period / 2)
        z.movedim(dim, 0)[(k > highest) | (k < -highest - 1)] = 0
    v = v + torch.fft.irfftn(z, periods[::-1], dims, "ortho")[:, *map(slice, v.shape[1:-1])]
    return v + layer.per_token2(functional.gelu(layer.per_token1(layer.norm2(v))))


@pytest.mark.parametrize("kept", [1, 0.4])
@pytest.mark.parametrize(
    ("grid", "boundaries", "periods"),
    [
        ((13,), [C], [8]),
        ((9, 15), [P, C], [5, 9]),
        ((12, 16), [P, P], [6, 8]),
        ((3, 4, 1), [C, P, C], [3, 2, 2]),
    ],
)
def test_it_follows_its_formula(grid, boundaries, periods, kept):
    network = build(boundaries=boundaries, patch=2, shrinkage=0.05, kept=kept, positions=False)
    x = tiled = torch.randn(2, 2, *grid, dtype=torch.float64)
    for dim, boundary in enumerate(boundaries, 2):
        if x.shape[dim] % 2:
            tiled = torch.cat([tiled, tiled.narrow(dim, 0, 1) * (boundary == P)], dim)
    axes, patch = len(grid), [2] * len(grid)
    kernel = network.embed.weight.view(6, *patch, 2).movedim(-1, 1)
    v = getattr(functional, f"conv{axes}d")(tiled, kernel, network.embed.bias, 2).movedim(1, -1)
    for layer in network.layers:
        v = mix(layer, v, periods, kept)
    spread = torch.eye(2**axes * 3).double().view(-1, *patch, 3).movedim(-1, 1)
    y = getattr(functional, f"conv_transpose{axes}d")(
        network.last(v).movedim(-1, 1), spread, None, 2
    )
    assert_close(network(x), y[..., *map(slice, grid)])


def test_each_token_of_the_stated_grid_has_its_own_vector_and_other_grids_interpolate():
    network, seen = build(boundaries=[C], grid=[6], patch=2), []
    network.embed.register_forward_hook(lambda _, inputs, y: 0 * y)
    network.layers[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0]))
    for points in 6, 10:
        network(torch.randn(1, 2, points, dtype=torch.float64))
    assert_close(seen[0], network.places)
    assert_close(seen[1][::2], network.places)
    assert_close(seen[1][1], network.places[:2].mean(0))
