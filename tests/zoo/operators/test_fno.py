import math

import pytest
import torch
from torch.nn.functional import gelu, linear
from torch.testing import assert_close

from zoo.errors import InputError
from zoo.jets import laplacian
from zoo.operators import fno
from zoo.registry import create

DOUBLE = {"dtype": torch.float64}
C, P = "closed", "periodic"


def build(boundaries, **options):
    """With spectral weights large enough for their errors to show."""
    torch.manual_seed(0)
    small = {"in_channels": 2, "out_channels": 3, "width": 4, "modes": 3, "depth": 2}
    network = create("fno", boundaries=boundaries, **small | options).double()
    for layer in network.layers:
        layer.mixing.weight.data *= 20
    return network


def mesh(grid, boundaries):
    lines = [
        torch.arange(n, **DOUBLE) / (n - (b == C)) for n, b in zip(grid, boundaries, strict=True)
    ]
    return torch.meshgrid(lines, indexing="ij")


def smooth(grid, boundaries):
    y, x = (
        2 * math.pi * z if b == P else 2 * z
        for z, b in zip(mesh(grid, boundaries), boundaries, strict=True)
    )
    return torch.stack([torch.sin(x + y), torch.cos(x) * torch.sin(y + 1)])[None]


def dense(layer, v):
    return linear(v, layer.weight, layer.bias)


def spectral(layer, v, boundaries, padding):
    """The coefficients by FFT, and the series as a function of points (*grid, axes)."""
    lengths, periods = [1 + padding * (b == C) for b in boundaries], []
    for dim, boundary in enumerate(boundaries, 1):
        periods.append(round((v.shape[dim] - (boundary == C)) * lengths[dim - 1]))
        if boundary == C:
            v = v.clone()
            v.movedim(dim, 0)[[0, -1]] /= 2
    spectrum = torch.fft.fftn(v, periods, list(range(1, v.dim() - 1)), "forward")
    matrices = torch.complex(*layer.mixing.weight.unbind(-2))
    shape = matrices.shape[:-2]
    index = torch.ones(shape).nonzero()
    k = index - torch.tensor([0, *(n // 2 for n in shape[1:])])
    mixed = torch.einsum("bki,kio->bko", spectrum[:, *k.T], matrices[*index.T])
    mixed = mixed * torch.where(k[:, :1] > 0, 2, 1)
    frequencies = 2j * math.pi * k.double() / torch.tensor(lengths, **DOUBLE)

    def series(points):
        waves = torch.exp((points[..., None, :] * frequencies).sum(-1))
        return torch.einsum("...k,bko->b...o", waves, mixed).real

    return series


def formula(network, x, boundaries, padding):
    """The points, the last layer's series and W v + b, and the decoder."""
    lines, v = mesh(x.shape[2:], boundaries), [x.movedim(1, -1)]
    for z, boundary in zip(lines, boundaries, strict=True):
        own = [2 * z - 1] if boundary == C else [(2 * math.pi * z).sin(), (2 * math.pi * z).cos()]
        v.append(torch.stack(own, -1).expand(len(x), *z.shape, -1))
    points, v = torch.stack(lines, -1), dense(network.lift, torch.cat(v, -1))
    for layer in network.layers:
        series = spectral(layer, v, boundaries, padding)
        local = dense(layer.pointwise, v) if layer.pointwise else 0
        v = gelu(local + series(points))
    return points, series, local, lambda v: dense(network.last, gelu(dense(network.hidden, v)))


@pytest.mark.parametrize(
    ("grid", "boundaries"),
    [((9,), [C]), ((8,), [P]), ((9, 13), [C, C]), ((7, 8), [P, P]), ((8, 9, 7), [P, C, P])],
)
@pytest.mark.parametrize("spectral_last", [False, True])
def test_it_follows_its_formula(grid, boundaries, spectral_last):
    network = build(boundaries, padding=0.25, spectral_last=spectral_last)
    x = torch.randn(2, 2, *grid, **DOUBLE)
    points, series, local, decode = formula(network, x, boundaries, 0.25)
    assert_close(network(x), decode(local + series(points)).movedim(-1, 1))


def test_space_time_is_one_more_closed_axis_whose_slices_are_the_frames():
    network = build([P, P], out_channels=18, horizon=9, space_time=True, padding=0.25)
    x = torch.randn(2, 2, 7, 8, **DOUBLE)
    repeated = x[..., None].expand(-1, -1, -1, -1, 9)
    points, series, local, decode = formula(network, repeated, [P, P, C], 0.25)
    frames = decode(local + series(points)).unbind(3)
    assert_close(network(x), torch.cat(frames, -1).movedim(-1, 1))


def test_space_time_has_no_weights_for_modes_beyond_its_frames():
    network = build([P], out_channels=4, horizon=4, space_time=True, modes=12)
    assert network.layers[0].mixing.weight.shape[:2] == (12, 4)


def test_the_default_has_the_papers_spectral_weights():
    with torch.device("meta"):
        network = create("fno", in_channels=1, out_channels=1, width=32, modes=12, depth=4)
    assert [layer.mixing.weight.numel() for layer in network.layers] == [2 * 12**2 * 32**2 * 2] * 4


def test_a_batch_in_parts_gives_the_same(monkeypatch):
    network, x = build([C, P]), torch.randn(5, 2, 6, 7, **DOUBLE)
    whole, calls = network.differentiate(x, [(0, 1)]), []
    monkeypatch.setattr(fno, "PART", 600)
    network.lift.register_forward_hook(lambda _, inputs, y: calls.append(len(y)))
    assert_close(network(x), whole[()])
    assert calls == [2, 2, 1]
    assert_close(network.differentiate(x, [(0, 1)]), whole)


@pytest.mark.parametrize(("boundary", "tolerance"), [(C, 3e-3), (P, 1e-9)])
def test_the_same_weights_give_the_same_function_at_any_resolution(boundary, tolerance):
    network, outputs = build([boundary] * 2, modes=6), []
    for cells in 84, 140, 210:
        x = smooth([cells + (boundary == C)] * 2, [boundary] * 2)
        outputs.append(network(x)[..., :: cells // 14, :: cells // 14])
    assert network.any_resolution
    for output in outputs[:2]:
        assert (
            output.dist(outputs[2])
            < tolerance * (outputs[2] - outputs[2].mean((2, 3), True)).norm()
        )


def autograd(y, points, key):
    for axis in key:
        y = torch.autograd.grad(y.sum(), points, create_graph=True)[0][..., axis]
    return y


def test_derivatives_are_exact_after_a_spectral_last_layer():
    network = build([C, P], out_channels=1, padding=0.25, spectral_last=True)
    x, keys = torch.randn(1, 2, 9, 7, **DOUBLE), [(0,), (1, 1), (0, 1), (0, 0), (0, 1, 1)]
    found = network.differentiate(x, keys[:4]) | network.differentiate(x, keys[4:])
    points, series, _, decode = formula(network, x, [C, P], 0.25)
    y = decode(series(points.requires_grad_()))[0, ..., 0]
    for key in [(), *keys]:
        assert_close(found[key], autograd(y, points, key)[None, None])
    weight = network.layers[0].mixing.weight
    losses = found[0, 0].square().sum(), autograd(y, points, (0, 0)).square().sum()
    assert_close(*(torch.autograd.grad(loss, weight)[0] for loss in losses))
    summed = network.differentiate(x, [laplacian(0, 1)])[laplacian(0, 1)]
    assert_close(summed, found[0, 0] + found[1, 1])


@pytest.mark.parametrize("boundaries", [[P, P], [C, P], [C, C]])
def test_derivatives_with_the_pointwise_term_match_differences_on_a_fine_grid(boundaries):
    network, grid = build(boundaries), [160 + (boundary == C) for boundary in boundaries]
    x = smooth(grid, boundaries)
    found = network.differentiate(x, [(0,), (1,), (0, 0), (0, 1)])
    assert_close(found[()], network(x))
    for key in list(found)[1:]:
        expected = torch.gradient(found[key[:-1]], spacing=1 / 160, dim=2 + key[-1])[0]
        inside = (..., slice(1, -1), slice(1, -1))
        assert found[key][inside].dist(expected[inside]) < 0.01 * expected.norm()


def test_time_derivatives_are_by_the_unit_interval_of_frames():
    network = build([P], out_channels=201, horizon=201, space_time=True, modes=2)
    found = network.differentiate(torch.randn(1, 2, 5, **DOUBLE), [(1,)])
    expected = torch.gradient(found[()], spacing=1 / 200, dim=1, edge_order=2)[0]
    assert found[1,].dist(expected) < 0.01 * expected.norm()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modes": [3, 3, 3]}, "list of 2"),
        ({"modes": 0}, "modes must be from"),
        ({"modes": 4096, "width": 2048, "boundaries": [C] * 3}, "product of the modes"),
        ({"space_time": True}, "horizon of a space-time FNO must be at least 2"),
        ({"horizon": 2}, "3 out_channels do not make 2 equal frames"),
        ({"padding": -0.1}, "padding must be from"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        build(**{"boundaries": [C, C]} | options)
