import inspect
import json

import pytest
import torch

from zoo.budget import count_parameters
from zoo.errors import InputError
from zoo.registry import builder, channel_order, create, family, list_models, real_twin
from zoo.wrapper import accepted

CHANNELS = {"in_channels": 6, "out_channels": 3}


def test_the_eight_networks_and_their_twins():
    for backbone in "unet", "resnet":
        assert (real_twin(backbone), channel_order(backbone)) == (None, "plain")
        for name in (f"{kind}-{backbone}" for kind in ("clifford", "rotational", "gca")):
            assert (real_twin(name), channel_order(name)) == (backbone, "triples")
    assert real_twin("mine") is None


def test_the_default_gca_unet_is_the_published_one():
    with torch.device("meta"):
        assert count_parameters(create("gca-unet", **CHANNELS)) == 58_088_160


@pytest.mark.parametrize("name", list_models())
def test_the_signature_records_every_argument_as_json(name):
    x, outputs = torch.ones(2, 6, 4, 3), []
    given = {"width": 4.5, **CHANNELS} | accepted(name, {"grid": [4, 3]})
    if family(name) == "coordinate":
        given = {"width": 4.5, "in_features": 3, "out_features": 2}
    arguments = inspect.signature(builder(name)).bind(**given)
    arguments.apply_defaults()
    recorded = json.loads(json.dumps(arguments.arguments))
    assert {"blocks", "depth"} & recorded.keys()
    rotors = name.startswith(("gca", "rotational")) and family(name) != "particles"
    assert ("epsilon" in recorded) == rotors
    for options in recorded, given:
        torch.manual_seed(0)
        network = builder(name)(**options)
        outputs.append(network(x))
    assert torch.equal(*outputs)
    assert getattr(network, "channel_order", "plain") == channel_order(name)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("gca_unet", {}, "did you mean 'gca-unet'"),
        (["unet"], {}, "unknown model"),
        ("unet", {"widht": 4}, "did you mean 'width'"),
        ("unet", {"name": "x"}, "unknown unet argument 'name'"),
        ("unet", {"epsilon": 1e-4}, "unknown unet argument 'epsilon'"),
        ("clifford-unet", {"gate": "sum"}, "unknown clifford-unet argument"),
        ("resnet", {"multipliers": [1]}, "unknown resnet argument"),
        ("unet", {"width": "4"}, "must be a number"),
        ("fno", {"modes": [4, "x"]}, "whole number"),
        ("fno", {"activation": 3}, "must be a name"),
        ("deeponet", {"trunk_arguments": [1]}, "names with values"),
        ("unet", {"width": True}, "must be a number"),
        ("unet", {"width": 0}, "width must be from"),
        ("unet", {"width": float("nan")}, "width must be from"),
        ("unet", {"width": 10**400}, "too large"),
        ("unet", {"width": 1000}, "times all the multipliers"),
        ("resnet", {"width": 4096, "blocks": 256}, "number of parameters"),
        ("resnet", {"blocks": 10**9}, "blocks must be from"),
        ("unet", {"blocks": 1.5}, "whole number"),
        ("unet", {"multipliers": []}, "number of multipliers"),
        ("unet", {"multipliers": [1, 0]}, "each multiplier"),
        ("unet", {"multipliers": 2}, "must be a list"),
        ("unet", {"boundaries": "periodic"}, "must be a list"),
        ("unet", {"boundaries": ["periodc"]}, "did you mean 'periodic'"),
        ("unet", {"boundaries": ["closed"] * 4}, "from 1 to 3"),
        ("unet", {"norm": "no"}, "true or false"),
        ("unet", {"norm": False, "groups": 2}, "no effect"),
        ("unet", {"out_channels": 0}, "out_channels must be"),
        ("gca-unet", {"norm": False, "scale_norm": True}, "no effect"),
        ("gca-unet", {"gate": "linaer"}, "did you mean 'linear'"),
        ("gca-unet", {"epsilon": -1}, "epsilon must be"),
        ("gca-resnet", {"in_channels": 4}, "multiple of 3"),
        ("clifford-unet", {"out_channels": 4}, "multiple of 3"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_mistakes_get_one_line(name, arguments, message):
    with pytest.raises(InputError, match=message) as error:
        create(name, **CHANNELS | arguments)
    assert "\n" not in str(error.value)


def test_a_missing_argument_is_named():
    with pytest.raises(InputError, match="needs the argument out_channels"):
        create("unet", in_channels=1)
