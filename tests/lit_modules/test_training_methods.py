import copy

import numpy as np
import pytest
import torch
from torch import nn

from datamodules.batches import Windows
from lit_modules.data_loss import DataLoss
from lit_modules.muon import Muon, orthogonalised
from lit_modules.spectra import spectrum
from lit_modules.symmetries import Symmetries
from zoo import Axis, Fields, InputError, Variable

POINTS = tuple(np.arange(6.0))
FLOW = Fields(
    (Variable("p"), Variable("u", vector="w", axis="x"), Variable("v", vector="w", axis="y")),
    (Axis("y", POINTS, "periodic"), Axis("x", POINTS, "periodic")),
    time_step=1,
)


def test_muon_is_torchs_on_matrices_and_adamw_elsewhere():
    torch.manual_seed(0)
    ours = nn.Linear(24, 16)
    theirs, start = copy.deepcopy(ours), ours.weight.clone()
    rates = {"lr": 0.01, "weight_decay": 0.1}
    optimisers = [
        Muon(ours, **rates),
        torch.optim.Muon([theirs.weight], adjust_lr_fn="match_rms_adamw", **rates),
        torch.optim.AdamW([theirs.bias], **rates),
    ]
    for _ in range(3):
        for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            one.grad = other.grad = torch.randn_like(one)
        for optimiser in optimisers:
            optimiser.step()
    assert (ours.weight - theirs.weight).norm() < 0.05 * (theirs.weight - start).norm()
    torch.testing.assert_close(ours.bias, theirs.bias)


def test_each_matrix_of_a_stack_is_orthogonalised_by_itself():
    matrices = torch.randn(3, 20, 8, generator=torch.manual_seed(0))
    scaled = matrices * torch.tensor([1e-6, 1, 1e3]).view(3, 1, 1)
    values = torch.linalg.svdvals(orthogonalised(scaled).float())
    assert 0.6 < values.min() < values.max() < 1.25


def test_symmetries_keep_a_vector_the_gradient_of_its_scalar():
    def gradient(p):
        return [p.roll(-1, axis) - p.roll(1, axis) for axis in (-1, -2)]

    p = torch.randn(2, 1, 6, 6, generator=torch.manual_seed(0))
    frames = torch.stack([p, *gradient(p)], 2)
    batch = Windows(frames, frames[:, 0, :0], 2 * frames, 1.0)
    augment = Symmetries(["mirror-x", "mirror-y", "swap-x-y", "shift-x"], FLOW)
    seen = set()
    for step in range(200):
        moved = augment(batch, step)
        p, *vector = moved.frames.unbind(2)
        torch.testing.assert_close(vector, gradient(p))
        assert torch.equal(moved.target, 2 * moved.frames)
        seen.add(p.numpy().tobytes())
    assert len(seen) > 40  # of 8 × 6


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("shift-y", "closed"),
        ("swap-x-y", "onto itself"),
        ("mirror-y", "onto itself"),
        ("miror-x", "mirror-x"),
    ],
)
def test_a_symmetry_that_the_grid_lacks_is_refused(name, reason):
    with pytest.raises(InputError, match=reason):
        Symmetries([name], FLOW.on([Axis("y", (0, 1, 3)), FLOW.axes[1]]))


def test_the_data_losses_in_closed_form():
    truth = torch.tensor([0.0, 3, 4]).view(1, 1, 1, 3)
    guess, scale = truth + torch.tensor([1.0, 0, 0]), torch.tensor([[2.0]])
    assert DataLoss()(guess, truth, scale) == pytest.approx(1 / 12)
    assert DataLoss("mse", 2)(guess, truth, scale) == pytest.approx(1 / 12 + 2 / 8)
    assert DataLoss("relative-l2", 2)(guess, truth, scale) == pytest.approx(1 / 5 + 2 / 10**0.5)
    shifted = DataLoss("relative-anomaly")(guess + 273, truth + 273, scale, 273)
    assert shifted == pytest.approx(1 / 5)
    assert DataLoss("relative-l2")(guess, 0 * truth, scale) == 0


def test_a_wave_puts_its_energy_in_its_own_shell():
    x = torch.arange(16.0) * 2 * torch.pi / 16
    fields = FLOW.on(Axis(name, tuple(range(16)), "periodic") for name in "yx")
    found = spectrum(2 * torch.sin(3 * x + 4 * x[:, None])[None], fields)
    torch.testing.assert_close(found, torch.eye(8).double()[4], atol=1e-6, rtol=0)


@pytest.mark.parametrize("unscaled", [False, True])
def test_muon_under_a_gradient_scaler_skips_an_overflow_and_undoes_the_scale(unscaled):
    torch.manual_seed(0)
    scaled = nn.Linear(16, 16)
    plain, inputs = copy.deepcopy(scaled), torch.randn(3, 32, 16)
    scaler = torch.amp.GradScaler("cpu", init_scale=4.0, growth_factor=16.0, growth_interval=1)
    ours, reference = (Muon(layer, lr=0.01, fused=True) for layer in (scaled, plain))
    for x, factor in zip(inputs, (1, torch.inf, 1), strict=True):
        ours.zero_grad()
        scaler.scale(factor * scaled(x).square().mean()).backward()
        if unscaled:
            scaler.unscale_(ours)
        scaler.step(ours)
        scaler.update()
        if factor == 1:
            reference.zero_grad()
            plain(x).square().mean().backward()
            reference.step()
    torch.testing.assert_close(scaled.state_dict(), plain.state_dict())


def test_a_setting_of_zero_restores_a_symmetry():
    shift = Symmetries(["shift-x"], FLOW)
    shift.require_kept({"name": "turbulence", "forcing": 0.0})
    with pytest.raises(InputError, match="forcing stays in place"):
        shift.require_kept({"name": "turbulence"})
