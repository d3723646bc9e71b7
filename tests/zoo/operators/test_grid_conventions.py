"""What the operators and the image networks all promise."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from zoo.budget import count_flops, count_parameters, match_width
from zoo.errors import InputError
from zoo.jets import propagation
from zoo.registry import create

SMALL = {
    "fno": {"modes": 3, "depth": 2},
    "afno": {"patch": 2, "depth": 2},
    "deeponet": {"sensors": 4, "depth": 2},
    "pix2pix": {"levels": 2, "blocks": 1},
    "srresnet": {"blocks": 1},
}
IMAGE = {"blocks": 2, "norm": "group", "activation": "tanh", "outer_size": 5, "upscale": 2}
OPTIONS = {
    "fno": {"modes": [3, 2], "depth": 3, "expansion": 3, "padding": 0.5, "positions": False}
    | {"activation": "tanh", "spectral_last": True, "space_time": True},
    "afno": {"patch": [2, 3], "depth": 3, "blocks": 1, "expansion": 3, "activation": "tanh"}
    | {"shrinkage": 0.1, "kept": 0.3, "padding": 1, "positions": False, "grid": [9, 8]},
    "deeponet": {"depth": 3, "basis": 3, "branch": "cnn", "activation": "tanh", "sensors": [4, 1]}
    | {"trunk": "siren", "trunk_arguments": {"activation": "gelu"}},
    "pix2pix": IMAGE | {"levels": 1},
    "srresnet": IMAGE,
}
CHANGES = [
    (name, {key: value})
    for name, options in OPTIONS.items()
    for key, value in (options | {"width": 6, "boundaries": ["closed", "periodic"]}).items()
]
every_network = pytest.mark.parametrize("name", SMALL)


def build(name, **options):
    torch.manual_seed(0)
    frames = {"horizon": 2} if name == "fno" else {}
    return create(
        name, **{"in_channels": 3, "out_channels": 2, "width": 4} | SMALL[name] | frames | options
    )


@every_network
@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.tuples(st.integers(1, 7), st.sampled_from(["closed", "periodic"])),
        min_size=1,
        max_size=3,
    )
)
def test_any_grid_is_kept_and_samples_do_not_mix(name, axes):
    grid, boundaries = zip(*axes, strict=True)
    network, x = build(name, boundaries=boundaries).double(), torch.randn(2, 3, *grid).double()
    assert network(x[:1]).isfinite().all()
    y = network.eval()(x)
    assert (y.shape, y.dtype) == ((2, 2, *grid), torch.float64)
    assert_close(network(x[1:]), y[1:])


@pytest.mark.parametrize(("name", "change"), CHANGES, ids=str)
def test_every_option_changes_the_output_and_every_parameter_gets_a_gradient(name, change):
    network, x = build(name, **change).double(), torch.randn(2, 3, 9, 8).double()
    y, usual = network(x), build(name).double()(x)
    assert y.shape != usual.shape or y.dist(usual) > 1e-6
    (y * torch.randn_like(y)).sum().backward()
    assert [key for key, p in network.named_parameters() if not p.grad.abs().max() > 1e-10] == []


@pytest.mark.parametrize(
    ("name", "options", "shift"),
    [
        ("fno", {"positions": False}, 1),
        ("pix2pix", {"upscale": 2}, 4),
        ("srresnet", {"upscale": 4}, 1),
    ],
)
def test_a_shift_commutes_along_a_periodic_axis_only(name, options, shift):
    network = build(name, boundaries=["closed", "periodic"], **options).double()
    x, moved = torch.randn(2, 3, 12, 12).double(), shift * options.get("upscale", 1)
    assert_close(network(x.roll(shift, 3)), network(x).roll(moved, 3))
    assert network(x.roll(shift, 2)).dist(network(x).roll(moved, 2)) > 1e-4


def test_the_afno_commutes_with_shifts_by_patches_once_its_mlp_is_complex_linear():
    """A shift turns each mode's phase, with which σ, shrinkage and biases do not commute."""
    linear = {"activation": "none", "shrinkage": 0, "positions": False}
    network = build("afno", boundaries=["closed", "periodic"], **linear).double()
    x = torch.randn(2, 3, 12, 10).double()
    assert_close(network(x.roll(2, 3)), network(x).roll(2, 3))
    assert network(x.roll(2, 2)).dist(network(x).roll(2, 2)) > 1e-4


@pytest.mark.parametrize("name", ["fno", "afno"])
def test_positions_tell_the_points_of_a_periodic_axis_apart(name):
    linear = {"activation": "none", "shrinkage": 0} if name == "afno" else {}
    for positions in False, True:
        y = build(name, boundaries=["periodic"], positions=positions, **linear)(torch.ones(1, 3, 8))
        assert (y[..., ::2].std(2).max() > 1e-4) == positions


@every_network
def test_bfloat16_autocast_gives_a_float32_output_with_all_its_bits(name):
    network, x = build(name, width=16), torch.randn(2, 3, 9, 8)
    expected = network(x)
    with torch.autocast("cpu", torch.bfloat16):
        y = network(x)
    y.square().sum().backward()
    assert y.dtype == torch.float32
    assert (y != y.bfloat16()).float().mean() > 0.9
    assert 0 < y.dist(expected) < 0.05 * expected.norm()
    assert all(p.grad.isfinite().all() for p in network.parameters())


@pytest.mark.parametrize("name", ["fno", "deeponet"])
def test_derivatives_are_float32_under_autocast_and_exist_in_inference_mode(name):
    network, x = build(name), torch.randn(2, 3, 9, 8)
    expected = network.differentiate(x, [(0, 0)])[0, 0].detach()
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        found = network.differentiate(x, [(0, 0)])[0, 0]
    assert found.dtype == torch.float32
    assert found.dist(expected) < 0.05 * expected.norm()
    with pytest.raises(InputError, match="no derivative"):
        network.differentiate(x, [(2,)])


@pytest.mark.parametrize("name", ["fno", "deeponet"])
def test_derivatives_do_not_fall_back_on_nested_autograd(name, monkeypatch):
    monkeypatch.setattr(propagation, "nested", lambda *_: pytest.fail("jets could not follow"))
    network = build(name, width=16, boundaries=["closed", "periodic"])
    assert network.differentiate(torch.randn(2, 3, 9, 8), [(0,), (1, 1)])[1, 1].requires_grad


@every_network
def test_changing_the_precision_and_back_keeps_the_weights(name):
    network, x = build(name), torch.randn(2, 3, 9, 8)
    expected = network(x)
    assert torch.equal(network.to(torch.float64).to(torch.float32)(x), expected)


@every_network
def test_it_can_be_sized_and_counted_on_the_meta_device(name):
    width = match_width(lambda width: build(name, width=width), count_parameters, 200_000)
    with torch.device("meta"):
        network = build(name, width=width)
    assert count_parameters(network) == pytest.approx(200_000, rel=0.05)
    assert count_flops(network, 3, (9, 8)) == count_flops(build(name, width=width), 3, (9, 8))


@every_network
def test_mistakes_are_named(name):
    for shape in (2, 4, 9, 8), (2, 3, 9), (2, 3, 0, 8):
        with pytest.raises(InputError, match=r"takes \(batch, 3, \*grid\)"):
            build(name)(torch.zeros(shape))
    for key, value in {"width": 1e9, "in_channels": 0, "boundaries": [], "activation": "x"}.items():
        with pytest.raises(InputError, match=key):
            build(name, **{key: value})
