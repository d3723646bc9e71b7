import copy
import pickle

import pytest
import safetensors.torch
import torch
from torch.testing import assert_close

from zoo.errors import InputError
from zoo.registry import create, list_models

NAMES = [name for name in list_models() if name.split("-")[-1] in ("unet", "resnet")]
every_network = pytest.mark.parametrize("name", NAMES)


def small(name, seed=0, **options):
    torch.manual_seed(seed)
    depth = {"multipliers": [1, 2]} if name.endswith("unet") else {}
    arguments = {"in_channels": 6, "out_channels": 3, "width": 4, "blocks": 1, **depth}
    return create(name, **arguments | options)


def fields(*grid, batch=2, dtype=torch.float32):
    return torch.randn(batch, 6, *grid, dtype=dtype, generator=torch.Generator().manual_seed(1))


def gradients(network, y):
    by_parameter = torch.autograd.grad(y.square().mean(), list(network.parameters()))
    return torch.cat([gradient.flatten() for gradient in by_parameter])


def relative(value, expected):
    return ((value - expected).norm() / expected.norm()).item()


@every_network
@pytest.mark.parametrize("grid", [(1, 1), (1, 6), (5, 2), (7, 13), (9,), (3, 2, 5)])
def test_any_grid_works(name, grid):
    boundaries = ["periodic", "closed", "periodic"][: len(grid)]
    depth = {"multipliers": [1, 2, 1]} if name.endswith("unet") else {}
    network = small(name, width=1.4, boundaries=boundaries, **depth)
    y = network(fields(*grid, batch=1))
    assert y.shape == (1, 3, *grid)
    assert gradients(network, y).isfinite().all()


@every_network
def test_samples_do_not_affect_each_other(name):
    network, x = small(name).double(), fields(5, 6, batch=3, dtype=torch.float64)
    assert_close(network(x), torch.cat([network(sample[None]) for sample in x]))


@every_network
@pytest.mark.parametrize("periodic", [0, 1])
def test_shifts_commute_along_periodic_axes_only(name, periodic):
    boundaries = ["periodic" if axis == periodic else "closed" for axis in range(2)]
    network, x = small(name, boundaries=boundaries).double(), fields(6, 8, dtype=torch.float64)
    y = network(x)
    assert_close(network(x.roll(2, 2 + periodic)), y.roll(2, 2 + periodic))
    assert relative(network(x.roll(2, 3 - periodic)), y.roll(2, 3 - periodic)) > 1e-4


@every_network
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_lower_precisions_follow_float64_and_reach_every_parameter(name, dtype):
    network, x = small(name, boundaries=["closed", "periodic"]), fields(12, 16)
    exact = copy.deepcopy(network).double()
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        y = network(x)
    expected = exact(x.double())
    tolerance = 1e-4 if dtype == torch.float32 else 5e-2
    assert y.dtype == torch.float32
    assert relative(y, expected) < tolerance
    y.square().mean().backward()
    assert all(parameter.grad.any() for parameter in network.parameters())
    found = torch.cat([parameter.grad.flatten() for parameter in network.parameters()])
    assert relative(found, gradients(exact, expected)) < tolerance


@every_network
def test_training_lowers_the_loss_and_leaves_no_stale_kernel(name):
    network, x = small(name), fields(6, 6)
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-2, weight_decay=0.1, fused=True)
    with torch.inference_mode():
        before = (network(x) - x[:, :3]).square().mean()
    for _ in range(15):
        optimizer.zero_grad()
        (network(x) - x[:, :3]).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
    other = small(name, seed=1)
    other(x)
    other.load_state_dict(network.state_dict())
    assert torch.equal(other(x), network(x))
    assert (other(x) - x[:, :3]).square().mean() < 0.95 * before


@every_network
def test_copies_compute_the_same(name, tmp_path):
    network, x = small(name), fields(4, 5)
    safetensors.torch.save_file(network.state_dict(), tmp_path / "weights")
    with torch.device("meta"):
        loaded = small(name)
    loaded.to_empty(device="cpu").load_state_dict(safetensors.torch.load_file(tmp_path / "weights"))
    for twin in loaded, copy.deepcopy(network), pickle.loads(pickle.dumps(network)):
        assert torch.equal(twin(x), network(x))


@pytest.mark.parametrize(
    ("name", "option"),
    [
        *((name, {"norm": False}) for name in NAMES),
        *((name, {"groups": 2}) for name in NAMES),
        *((name, {"blocks": 2}) for name in ("unet", "resnet")),
        *((name, {"width": 4.4}) for name in ("unet", "resnet")),
        ("unet", {"multipliers": [1, 1]}),
        ("rotational-resnet", {"epsilon": 1e-2}),
        ("gca-resnet", {"epsilon": 1e-2}),
        ("gca-unet", {"scale_norm": True}),
        ("gca-unet", {"gate": "sum"}),
    ],
    ids=str,
)
def test_every_option_changes_the_output(name, option):
    x = fields(6, 6)
    assert relative(small(name, **option)(x), small(name)(x)) > 1e-4


def test_the_sum_and_mean_gates_differ():
    x = fields(6, 6)
    assert relative(small("gca-unet", gate="sum")(x), small("gca-unet", gate="mean")(x)) > 1e-2


def test_a_resnet_block_sees_two_cells_each_way():
    x = fields(15, 15).requires_grad_()
    small("gca-resnet", blocks=2, norm=False)(x)[..., 7, 7].sum().backward()
    assert x.grad.abs().sum((0, 1, 2)).nonzero().flatten().tolist() == list(range(3, 12))


@pytest.mark.parametrize("shape", [(2, 5, 4, 4), (6, 4, 4), (2, 6, 4, 4, 4), (2, 6, 0, 4)])
def test_an_input_of_the_wrong_shape_is_refused(shape):
    with pytest.raises(InputError, match=r"takes \(batch, 6, \*grid\)"):
        small("unet")(torch.zeros(shape))


@pytest.mark.parametrize("name", ["unet", "gca-resnet", "rotational-resnet"])
def test_compiles_to_one_graph(name):
    network, x = small(name, boundaries=["closed", "periodic"]), fields(5, 6)
    y = torch.compile(network, backend="aot_eager", fullgraph=True)(x)
    assert_close(y, network(x))
    assert_close(gradients(network, y), gradients(network, network(x)))


@pytest.mark.parametrize("name", ["gca-unet", "clifford-resnet"])
def test_exports(name):
    network, x = small(name, boundaries=["closed", "periodic"]), fields(5, 6)
    assert_close(torch.export.export(network, (x,)).module()(2 * x), network(2 * x))


@pytest.mark.cuda
@every_network
def test_cuda_agrees_with_the_cpu(name):
    network, x = small(name, boundaries=["closed", "periodic"]).double(), fields(9, 12).double()
    moved = copy.deepcopy(network).cuda()
    y, expected = moved(x.cuda()), network(x)
    assert_close(y.cpu(), expected)
    assert_close(gradients(moved, y).cpu(), gradients(network, expected))
    with torch.autocast("cuda", torch.bfloat16):
        rounded = moved.float()(x.float().cuda())
    assert relative(rounded.cpu(), expected) < 5e-2
    assert gradients(moved, rounded).isfinite().all()
