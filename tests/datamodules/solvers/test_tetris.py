import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

import datamodules
from datamodules import Simulations, generate
from datamodules.solvers.tetris import SHAPES, Tetris
from lit_modules import score
from lit_modules.baselines import baselines


def positions(samples, **settings):
    draws = [np.random.default_rng([0, sample]) for sample in samples]
    return Tetris(**settings).solve(draws, torch.device("cpu"))["position"].double().numpy()


def test_without_noise_objects_stay_rigid_and_keep_their_handedness():
    x = positions(range(20), noise=0.0)
    distances = np.linalg.norm(x[..., :, None, :] - x[..., None, :, :], axis=-1)
    expected = np.linalg.norm(SHAPES[:, :, None] - SHAPES[:, None], axis=-1)
    np.testing.assert_allclose(distances, np.broadcast_to(expected, distances.shape), atol=2e-6)
    volumes = np.linalg.det(x[..., 1:, :] - x[..., :1, :])
    np.testing.assert_allclose(volumes - [0, 0, 0, 0, 0, 1, 1, -1], 0, atol=1e-5)
    assert len({tuple(np.sort(pdist(shape)).round(6)) for shape in SHAPES}) == 7


def test_centres_leave_the_origin_at_a_constant_velocity_and_objects_turn_evenly():
    x = positions(range(5), noise=0.0)
    centres = x.mean(3)
    np.testing.assert_allclose(centres, np.arange(8)[:, None, None] * centres[:, 1:2], atol=1e-5)
    arms = (x - centres[:, :, :, None])[0, :, 5]
    turns = [Rotation.align_vectors(arms[t + 1], arms[t])[0].as_rotvec() for t in range(7)]
    np.testing.assert_allclose(turns, [turns[0]] * 7, atol=1e-5)
    assert np.linalg.norm(turns[0]) > 0.05


def test_objects_of_a_scene_are_correlated_as_documented():
    velocity = positions(range(2000), noise=0.0).mean(3)[:, 1]
    opposite = (velocity[:, 0] * velocity[:, 7]).sum(-1).mean()
    assert opposite == pytest.approx(-(0.6**2 + 0.4**2 / 12), rel=0.05)
    np.testing.assert_allclose(velocity.mean(0), 0, atol=0.04)


def test_noise_is_proportional_to_a_points_speed():
    clean = positions(range(300), noise=0.0)
    noise = (positions(range(300), noise=0.05) - clean)[:, 1:-1]
    speed = np.linalg.norm(clean[:, 2:] - clean[:, :-2], axis=-1, keepdims=True) / 2
    for chosen in (speed[..., 0] < 0.6, speed[..., 0] > 0.6):
        assert (noise / speed)[chosen].std() == pytest.approx(0.05, rel=0.06)


def test_the_datamodule_gives_four_frames_and_the_next_four_of_the_samples_asked_for():
    datamodules.Tetris(samples=50)
    data = datamodules.Tetris(samples=30, batch_size=24)
    (batch,) = data.train_dataloader()
    scenes = torch.cat([batch.frames, batch.target], dim=1)[:, :, 0]
    assert batch.frames.shape == batch.target.shape == (24, 4, 1, 8, 4, 3)
    expected = positions(data.subsets["train"].samples)
    np.testing.assert_array_equal(np.sort(scenes.numpy(), axis=0), np.sort(expected, axis=0))


def test_a_sample_does_not_depend_on_its_batch():
    np.testing.assert_array_equal(positions([3]), positions(range(5))[3:4])


def test_the_constant_velocity_baseline_and_the_noise_floor(tmp_path):
    store = generate("tetris", tmp_path / "tetris.zarr", samples=300, progress=False)
    data = Simulations(store, history=4, horizon=4)
    model, batches = data.model(torch.nn.Conv3d, kernel_size=1), data.test_dataloader()
    found = {
        name: score(baseline, batches, scale={"position": 1})["mse"]
        for name, baseline in baselines(model, batches).items()
    }
    noisy, clean = (positions(data.subsets["test"].samples, noise=noise) for noise in (0.01, 0.0))
    assert found["noise-floor"] == pytest.approx(np.mean((noisy - clean)[:, 4:] ** 2), rel=1e-3)
    ahead = np.arange(1, 5).reshape(-1, 1, 1, 1)
    straight = noisy[:, 3:4] + ahead * (noisy[:, 3:4] - noisy[:, 2:3])
    assert found["constant-velocity"] == pytest.approx(np.mean((straight - noisy[:, 4:]) ** 2))
