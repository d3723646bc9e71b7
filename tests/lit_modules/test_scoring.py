import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from datamodules.store import Block
from lit_modules import FieldErrors, score
from lit_modules.baselines import Mean, Persistence
from zoo import Axis, Fields, Variable
from zoo.task import Task

FIELDS = Fields((Variable("a"), Variable("b")), (Axis("y", (0, 1, 2)), Axis("x", (0, 1, 2, 3))), 1)
SCALE = {"a": 2.0, "b": 0.5}
FRAMES = torch.randn(7, 6, 2, 3, 4, generator=torch.Generator().manual_seed(0))


def blocks(size):
    return [Block(part, part[:, 0, :0]) for part in FRAMES.split(size)]


@given(st.integers(1, 7), st.integers(1, 3), st.integers(1, 3), st.integers(1, 6))
def test_scores_equal_a_brute_force_sum_at_any_batch_size(size, history, horizon, steps):
    found = score(
        Persistence(Task(FIELDS, history, horizon)), blocks(size), scale=SCALE, rollout_steps=steps
    )
    data, length = FRAMES.double().numpy(), min(steps, 6 - history)
    for prefix, ahead in (("", horizon), ("rollout_", length)):
        for index, (name, scale) in enumerate(SCALE.items()):
            pairs = [
                (sample[last, index], sample[last + 1 + step, index])
                for sample in data
                for last in range(history - 1, 6 - ahead)
                for step in range(ahead)
            ]
            squares = [np.mean((guess - truth) ** 2) / scale**2 for guess, truth in pairs]
            ratios = [
                np.linalg.norm(guess - truth) / np.linalg.norm(truth) for guess, truth in pairs
            ]
            assert found[f"{prefix}mse_{name}"] == pytest.approx(np.mean(squares))
            assert found[f"{prefix}relative_l2_{name}"] == pytest.approx(np.mean(ratios))
        both = found[f"{prefix}mse_a"] + found[f"{prefix}mse_b"]
        assert found[f"{prefix}mse"] == pytest.approx(both / 2)


def test_the_mean_baseline_scores_the_variance_of_the_predicted_frames_only():
    future = FRAMES[:, 2:]
    found = score(Mean(Task(FIELDS, 2), future.mean((0, 1))), blocks(3), scale=SCALE)
    assert found["mse_a"] == pytest.approx(future[:, :, 0].var((0, 1), correction=0).mean() / 4)


def test_one_nan_spoils_the_score():
    metric, truth = FieldErrors(SCALE), FRAMES[0]
    metric.update(truth, truth)
    guess = truth.clone()
    guess[0, 0, 0, 0] = math.nan
    metric.update(guess, truth)
    scores = metric.compute()
    assert scores["mse"].isnan()
    assert scores["relative_l2"].isnan()
    assert scores["mse_b"] == 0


def test_a_field_that_is_zero_has_no_relative_error():
    truth = FRAMES[0] * torch.tensor([1.0, 0.0]).view(2, 1, 1)
    assert FieldErrors(SCALE)(2 * truth, truth)["relative_l2"] == pytest.approx(1)
