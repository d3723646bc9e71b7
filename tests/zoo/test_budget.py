import functools

import pytest
import torch
from torch import nn

from zoo.budget import count_flops, count_parameters, match_width
from zoo.errors import InputError
from zoo.registry import create, list_models


def of_width(name, **options):
    return lambda width: create(name, in_channels=6, out_channels=3, width=width, **options)


def test_frozen_parameters_do_not_count():
    layer = nn.Linear(3, 5)
    layer.bias.requires_grad_(False)
    assert count_parameters(layer) == 15


def test_counting_flops_leaves_any_module_as_it_was():
    network = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Linear(5, 6).eval())
    with torch.inference_mode():
        assert count_flops(network, 2, (5, 7)) == 2 * (3 * 5 * 4 * 2 * 9 + 4 * 3 * 5 * 6)
    assert [layer.training for layer in network] == [True, True, False]
    assert network[1].num_batches_tracked == 0


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("kind", "blades"), [("", 1), ("clifford-", 4), ("rotational-", 4), ("gca-", 3)]
)
def test_only_the_convolutions_of_a_resnet_count(kind, blades, device):
    with torch.device(device):
        network = of_width(f"{kind}resnet", blocks=2, boundaries=["closed", "periodic"])(5)
    n = 5 * blades
    assert count_flops(network, 6, (4, 7)) == 2 * 4 * 7 * (6 * n + (2 + 4 * 9) * n * n + n * 3)


@pytest.mark.parametrize("target", [30_000, 47_000, 300_000])
@pytest.mark.parametrize(
    "name", [name for name in list_models() if name.split("-")[-1] in ("unet", "resnet")]
)
def test_parameter_counts_match_closely(name, target):
    build = of_width(name, **({"blocks": 4} if name.endswith("resnet") else {}))
    width = match_width(build, count_parameters, target)
    assert count_parameters(build(width)) == pytest.approx(target, rel=0.024)


def test_equal_flops_take_three_times_the_width():
    flops = functools.partial(count_flops, in_channels=6, grid=(8, 8))
    target = flops(of_width("gca-resnet", blocks=1)(7))
    assert match_width(of_width("resnet", blocks=1), flops, target) == 21


@pytest.mark.parametrize("width", [2, 7, 24])
@pytest.mark.parametrize("name", ["unet", "gca-resnet"])
def test_a_whole_width_is_found_again_without_drawing_random_numbers(name, width):
    target = count_parameters(of_width(name, blocks=1)(width))
    state = torch.get_rng_state()
    assert match_width(of_width(name, blocks=1), count_parameters, target) == width
    assert torch.equal(torch.get_rng_state(), state)


def test_any_growing_size_can_be_matched():
    assert match_width(lambda width: nn.Linear(9, round(width)), count_parameters, 12_340) == 1234


@pytest.mark.parametrize("target", [10, 10**13])
def test_a_size_out_of_reach_is_refused(target):
    with pytest.raises(InputError, match="no width comes within 5%"):
        match_width(of_width("resnet", blocks=1), count_parameters, target)


def test_a_wrong_argument_is_reported_as_itself():
    with pytest.raises(InputError, match="unknown resnet argument"):
        match_width(of_width("resnet", depth=1), count_parameters, 1000)
