"""`gca-fno`, `ufno` and `gca-ufno`."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from zoo.algebra import Algebra
from zoo.convolutional.kits import GCAKit
from zoo.errors import InputError
from zoo.operators.spectral_convolution import SpectralConvolution
from zoo.registry import create

UNET = {"multipliers": [1, 2], "blocks": 1, "modes": 2}
SMALL = {"gca-fno": {"modes": 2, "depth": 2}, "ufno": UNET, "gca-ufno": UNET}
FOURIER = {"modes": [3, 2], "padding": 0.5, "width": 3}
OPTIONS = {
    "gca-fno": FOURIER | {"depth": 3, "expansion": 3, "positions": False, "epsilon": 0.1},
    "ufno": FOURIER | {"spectral_levels": 2},
    "gca-ufno": FOURIER | {"spectral_levels": 2},
}
every_network = pytest.mark.parametrize("name", SMALL)


def build(name, **options):
    torch.manual_seed(0)
    return create(name, **{"in_channels": 6, "out_channels": 3, "width": 2} | SMALL[name] | options)


def test_each_mode_is_turned_by_its_rotors_and_multiplied_by_its_complex_scales():
    torch.manual_seed(0)
    algebra, kit = Algebra(3), GCAKit(boundaries=["periodic"])
    layer = SpectralConvolution(kit, 2, 3, [4], 0).double()
    x = torch.randn(5, 6, 11).double()
    vector, even = algebra.blades_of(1), algebra.blades_of(0, 2)
    rotors = algebra.embed(layer.mixing.rotors.detach().movedim(0, -1).view(4, 2, 3, 4), even)
    scales = torch.complex(*layer.mixing.scales.detach().view(4, 2, 2, 3).unbind(2))
    spectrum = torch.fft.rfft(x).view(5, 2, 3, 6)
    mixed = torch.zeros(5, 3, 3, 6, dtype=torch.complex128)
    for k, i, o in itertools.product(range(4), range(2), range(3)):
        g = algebra.reverse(rotors[k, i, o]) / rotors[k, i, o].norm()
        parts = torch.view_as_real(spectrum[:, i, :, k]).movedim(-1, 0)
        turned = algebra.extract(algebra.sandwich(g, algebra.embed(parts, vector)), vector)
        mixed[:, o, :, k] += scales[k, i, o] * torch.complex(*turned)
    assert_close(layer(x), torch.fft.irfft(mixed.flatten(1, 2), 11))


@pytest.mark.parametrize(("name", "twin"), [("ufno", "unet"), ("gca-ufno", "gca-unet")])
def test_without_its_spectral_weights_it_is_the_unet(name, twin):
    network, x = build(name, spectral_levels=2), torch.randn(2, 6, 9, 8)
    plain = create(twin, in_channels=6, out_channels=3, width=2, multipliers=[1, 2], blocks=1)
    weights = network.state_dict()
    plain.load_state_dict(
        {key.replace(".local", ""): w for key, w in weights.items() if "spectral" not in key}
    )
    assert network(x).dist(plain(x)) > 1e-4
    for key in weights:
        if key.endswith(("mixing.weight", "mixing.scales")):
            weights[key].zero_()
    assert_close(network(x), plain(x))


@every_network
@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(1, 7), st.booleans()), min_size=1, max_size=3))
def test_any_grid_is_kept_and_samples_do_not_mix(name, axes):
    boundaries = ["periodic" if periodic else "closed" for _, periodic in axes]
    x = torch.randn(2, 6, *(size for size, _ in axes)).double()
    network = build(name, boundaries=boundaries).double()
    assert network(x).shape == (2, 3, *x.shape[2:])
    assert_close(network(x[1:]), network(x)[1:])


@pytest.mark.parametrize(
    ("name", "change"),
    [(name, {key: value}) for name in OPTIONS for key, value in OPTIONS[name].items()],
    ids=str,
)
def test_every_option_changes_the_output_and_every_parameter_gets_a_gradient(name, change):
    network, x = build(name, **change).double(), torch.randn(2, 6, 9, 8).double()
    y = network(x)
    assert y.dist(build(name).double()(x)) > 1e-6
    (y * torch.randn_like(y)).sum().backward()
    assert [key for key, p in network.named_parameters() if not p.grad.abs().max() > 1e-12] == []


@every_network
def test_a_shift_commutes_along_a_periodic_axis_only(name):
    options = {"positions": False} if name == "gca-fno" else {}
    network = build(name, boundaries=["closed", "periodic"], **options).double()
    x = torch.randn(2, 6, 12, 12).double()
    assert_close(network(x.roll(2, 3)), network(x).roll(2, 3))
    assert network(x.roll(2, 2)).dist(network(x).roll(2, 2)) > 1e-4


def test_the_gca_fno_means_the_same_on_a_finer_grid():
    network = build("gca-fno", boundaries=["periodic"]).double()
    phases = torch.randn(1, 6, 1).double()
    coarse, fine = (
        network(torch.sin(torch.arange(points) * 2 * np.pi / points + phases))
        for points in (32, 96)
    )
    assert_close(fine[..., ::3], coarse, atol=1e-5, rtol=0)


@every_network
def test_bfloat16_autocast_gives_a_float32_output(name):
    network, x = build(name, width=4), torch.randn(2, 6, 9, 8)
    with torch.autocast("cpu", torch.bfloat16):
        y = network(x)
    assert y.dtype == torch.float32
    assert 0 < y.dist(network(x)) < 0.05 * y.norm()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ufno", {"spectral_levels": 3}, "spectral_levels"),
        ("gca-ufno", {"modes": [2, 2, 2]}, "list of 2"),
        ("gca-fno", {"in_channels": 4}, "multiple of 3, not 4"),
    ],
)
def test_mistakes_are_named(name, options, message):
    with pytest.raises(InputError, match=message):
        build(name, **options)
