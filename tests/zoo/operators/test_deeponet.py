import math

import pytest
import torch
from torch.nn.functional import conv1d, gelu, pad
from torch.testing import assert_close

from zoo.errors import InputError
from zoo.registry import create, list_models

DOUBLE = {"dtype": torch.float64}


def build(**options):
    torch.manual_seed(0)
    small = {"in_channels": 2, "out_channels": 3, "width": 8, "depth": 2, "sensors": [3, 4]}
    network = create("deeponet", boundaries=["closed", "periodic"], **small | options).double()
    network.bias.data.normal_()
    return network


def mesh(rows, columns):
    lines = torch.linspace(0, 1, rows, **DOUBLE), torch.arange(columns, **DOUBLE) / columns
    return torch.stack(torch.meshgrid(lines, indexing="ij"), -1)


def formula(network, sensed, points):
    h = sensed.movedim(1, -1).flatten(1)
    for layer in network.branch:
        h = gelu(h @ layer.weight.T + layer.bias)
    branch = (h @ network.last.weight.T + network.last.bias).view(len(h), 3, -1)
    t, angle = points[..., 0], 2 * math.pi * points[..., 1]
    trunk = network.trunk(torch.stack([2 * t - 1, angle.sin(), angle.cos()], -1))
    products = torch.einsum("bok,...k->b...o", branch, trunk) / math.sqrt(trunk.shape[-1])
    return (products + network.bias).movedim(-1, 1)


def test_an_mlp_branch_follows_the_formula_on_the_grid_and_off_it():
    network, x = build(basis=5), torch.randn(2, 2, 5, 12, **DOUBLE)
    sensed, points = x[..., ::2, ::3], torch.rand(7, 2, **DOUBLE)
    assert_close(network(x), formula(network, sensed, mesh(5, 12)))
    assert_close(network.query(x, points), formula(network, sensed, points))


def test_a_cnn_branch_follows_the_formula_and_drops_an_axis_with_one_sensor():
    network, x = build(branch="cnn", sensors=[1, 15]), torch.randn(2, 2, 4, 15, **DOUBLE)
    h = x.mean(2)
    for layer in network.convolutions:
        h = gelu(conv1d(pad(h, (1, 1), "circular"), layer.kernel(), layer.bias, stride=2))
    assert h.shape == (2, 8, 4)
    assert_close(network(x), formula(network, h, mesh(4, 15)))


def test_the_same_weights_give_the_same_function_at_any_resolution():
    network, outputs = build(sensors=7), []
    for cells in 84, 140, 210:
        t, x = mesh(cells + 1, cells).unbind(-1)
        u = torch.stack([t.exp(), torch.sin(2 * math.pi * x + t)])[None]
        outputs.append(network(u)[..., :: cells // 14, :: cells // 14])
    assert network.any_resolution
    assert_close(outputs[0], outputs[2], atol=1e-5, rtol=0)
    assert_close(outputs[1], outputs[2], atol=1e-5, rtol=0)


def test_the_trunk_runs_once_for_a_batch():
    network, shapes = build(), []
    network.trunk.register_forward_hook(lambda _, inputs, y: shapes.append(y.shape))
    network(torch.randn(6, 2, 3, 4, **DOUBLE))
    assert shapes == [(3, 4, 8)]


@pytest.mark.parametrize("trunk", list_models("coordinate"))
def test_every_coordinate_network_is_a_trunk_whose_derivatives_match_autograd(trunk):
    network, x = build(trunk=trunk), torch.randn(2, 2, 3, 4, **DOUBLE)
    found = network.differentiate(x, [(0,), (1, 1), (0, 1)])
    points = mesh(3, 4).requires_grad_()
    y = formula(network, x, points)[1, 2]
    for key, value in found.items():
        expected = y
        for axis in key:
            expected = torch.autograd.grad(expected.sum(), points, create_graph=True)[0][..., axis]
        assert_close(value[1, 2], expected)
    assert_close(network.differentiate(x, [(0,)], points[1].detach())[0,], found[0,][:, :, 1])
    sum(value.square().sum() for value in found.values()).backward()
    assert all(p.grad.abs().sum() > 0 for p in network.parameters() if p.requires_grad)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trunk": "unet"}, "unknown trunk 'unet'"),
        ({"trunk_arguments": {"out_features": 2}}, "cannot set out_features"),
        ({"trunk_arguments": {"widht": 2}}, "did you mean 'width'"),
        ({"branch": "cnn", "sensors": 1}, "more than one sensor"),
        ({"sensors": 65536}, "number of sensors"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        build(**options)


def test_points_must_have_one_coordinate_per_axis():
    with pytest.raises(InputError, match=r"points must be \(..., 2\)"):
        build().query(torch.randn(1, 2, 3, 4, **DOUBLE), torch.rand(5, 3, **DOUBLE))
