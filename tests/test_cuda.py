"""A GPU beside the CPU, for every entry of the registries. test_checkpoints.py has the weights."""

import copy

import lightning
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import zoo
from datamodules import Simulations, generate
from datamodules.collocation import Collocation
from datamodules.problems import list_problems
from datamodules.solvers import SOLVERS
from lit_modules.physics import PDELoss
from lit_modules.physics.residuals import RESIDUALS
from lit_modules.physics_informed import PhysicsInformed
from zoo import jets
from zoo.registry import family
from zoo.wrapper import accepted

pytestmark = pytest.mark.cuda
GPU = "cuda"

#: Smaller than the defaults, which any other solver gets, and too short for chaos to show.
SMALL = {
    "shallow-water": {"frames": 5, "interval": 0.005},
    "navier-stokes": {"resolution": 13, "frames": 2},
    "turbulence": {"resolution": 16, "frames": 5},
    "darcy": {"resolution": 13, "solving_resolution": 25, "smoothing": 0.06},
    "diffusion-reaction": {"resolution": 13},
}


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)


def network_and_input(name):
    """Every weight is moved off its first value, which may be a zero that hides a branch."""
    if family(name) == "coordinate":
        network, x = zoo.create(name, in_features=3, out_features=2, width=16), torch.rand(20, 3)
    else:
        grid = [4, 3] if family(name) == "particles" else [16, 32]
        more = accepted(name, {"grid": grid, "boundaries": ["closed", "periodic"]})
        network = zoo.create(name, in_channels=6, out_channels=3, width=4, **more)
        x = torch.randn(2, 6, *grid)
    for weight in network.parameters():
        weight.data += 0.01 * torch.randn_like(weight)
    return network, x


def on_both(compute, module, *inputs):
    """The result and the weights' gradients, on the GPU and on the CPU."""
    results = []
    for device in (GPU, "cpu"):
        own = copy.deepcopy(module).to(device)
        torch.manual_seed(0)
        result = compute(own, *(part.to(device) for part in inputs))
        weights = [weight for weight in own.parameters() if weight.requires_grad]
        gradients = torch.autograd.grad(result.square().mean(), weights, materialize_grads=True)
        results.append([result.cpu(), torch.cat([part.flatten().cpu() for part in gradients])])
    return results


def require_close(found, expected, tolerance):
    for own, other in zip(found, expected, strict=True):
        assert (own - other).norm() < tolerance * other.norm()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-8), (torch.float32, 1e-2)])
@pytest.mark.parametrize("name", zoo.list_models())
def test_a_network_and_its_gradients(name, dtype, tolerance):
    network, x = network_and_input(name)
    found, expected = on_both(lambda own, x: own(x), network.to(dtype), x.to(dtype))
    require_close(found[:1], expected[:1], tolerance / 100)
    require_close(found, expected, tolerance)


@pytest.mark.parametrize("name", zoo.list_models("convolutional", "operators", "particles"))
def test_a_network_in_bfloat16(name):
    network, x = network_and_input(name)
    expected = network(x)
    with torch.autocast(GPU, torch.bfloat16):
        found = network.to(GPU)(x.to(GPU))
    require_close([found.cpu()], [expected], 0.1)
    found.square().mean().backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


@pytest.mark.parametrize("name", zoo.list_models("coordinate"))
def test_the_derivatives_of_a_coordinate_network(name):
    def derivatives(network, points):
        wanted = [(0,), (0, 1), (2, 2), jets.laplacian(0, 1)]
        return torch.stack(list(jets.differentiate(network, points, wanted).values()))

    network, x = network_and_input(name)
    require_close(*on_both(derivatives, network.double(), x.double()), 1e-8)


@pytest.mark.parametrize("name", SOLVERS)
def test_a_solver(name):
    solver = SOLVERS[name](**SMALL.get(name, {}))
    found, expected = (
        solver.solve([np.random.default_rng(seed) for seed in range(3)], torch.device(device))
        for device in (GPU, "cpu")
    )
    for variable, values in expected.items():
        assert found[variable].device.type == GPU
        assert (found[variable].cpu() - values).abs().max() < 1e-3 * values.std()


@pytest.mark.parametrize("name", RESIDUALS)
def test_a_pde_loss(name):
    settings = SMALL.get(name, {})
    data = Simulations(generate(name, samples=3, progress=False, **settings))
    model, batch = data.model("fno", width=4, modes=4), next(iter(data.train_dataloader()))
    both = torch.nn.ModuleList([PDELoss(name, settings, data.fields), model])

    def loss(own, frames, static):
        return torch.stack(list(own[0](own[1], frames, static)[1].values())).sqrt()

    require_close(*on_both(loss, both, batch.frames, batch.static), 1e-2)


@pytest.mark.parametrize("optimiser", ["adam", "gauss-newton"])
@pytest.mark.parametrize("name", list_problems())
def test_training_on_a_problem(name, optimiser):
    weights = []
    for device in (GPU, "cpu"):
        torch.manual_seed(0)
        data = Collocation(name, points=32, condition_points=8)
        task = PhysicsInformed(data.solution("mlp", width=8, depth=2), optimiser=optimiser)
        options = {"accelerator": device, "devices": 1, "precision": "64-true"}
        lightning.Trainer(max_steps=2, limit_val_batches=0, barebones=True, **options).fit(
            task, data
        )
        weights.append(task.solution.cpu().state_dict())
    assert_close(*weights, rtol=1e-4, atol=1e-6)
