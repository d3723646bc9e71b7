import itertools

import numpy as np
import pytest
import torch
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from datamodules import Simulations, batches, splits
from zoo import InputError


def numbered(samples=20, frames=5):
    """Each value is 100 × its sample + its frame."""
    values = 100 * np.arange(samples)[:, None, None] + np.arange(frames)[:, None] + np.zeros(3)
    return xr.Dataset({"a": (("sample", "time", "x"), values), "p": ("sample", np.arange(samples))})


def targets(loader):
    return [batch.target[:, 0, 0, 0].int().tolist() for batch in loader]


@given(
    st.integers(1, 16), st.integers(1, 9), st.integers(1, 3), st.integers(1, 2), st.integers(1, 20)
)
def test_every_window_is_seen_once_an_epoch(size, batch_size, history, horizon, group):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "GROUP_TRAJECTORIES", group)
        data = Simulations(
            numbered(), history=history, horizon=horizon, batch_size=batch_size, train_size=size
        )
    train = data.subsets["train"].samples
    expected = sorted(
        100 * sample + frame for sample in train for frame in range(history, 6 - horizon)
    )
    for _ in range(2):
        epoch = list(data.train_dataloader())
        assert sorted(itertools.chain(*targets(epoch))) == expected
    for frames, static, target, weight, _ in epoch:
        assert (frames.shape[1], target.shape[1]) == (history, horizon)
        assert (torch.cat([frames, target], dim=1).diff(dim=1) == 1).all()
        assert (static == target[:, 0] // 100).all()
        assert weight == len(target) / batch_size


def test_streamed_and_held_data_give_the_same_batches(store, monkeypatch):
    monkeypatch.setattr(batches, "GROUP_TRAJECTORIES", 5)
    monkeypatch.setattr("datamodules.subset.READ_BYTES", 8000)  # two trajectories
    held, streamed = Simulations(store), Simulations(store, memory_gb=0)
    for loader in ("train_dataloader", "train_dataloader", "val_dataloader", "test_dataloader"):
        ours, theirs = (list(getattr(data, loader)()) for data in (held, streamed))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    assert all(subset.held is not None for subset in held.subsets.values())
    assert all(subset.held is None for subset in streamed.subsets.values())
    assert held.model("resnet", width=2).normalisation == (
        streamed.model("resnet", width=2).normalisation
    )


@given(st.integers(0, 25))
def test_the_batch_of_a_step_follows_from_the_seed_and_the_step(step):
    def loader(seed):
        return Simulations(numbered(), batch_size=5, seed=seed).train_dataloader()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "GROUP_TRAJECTORIES", 6)
        unbroken, resumed, other = loader(1), loader(1), loader(2)
    steps = [batch for _ in range(4) for batch in targets(unbroken)]
    resumed.load_state_dict({"step": step})
    assert targets(resumed) == steps[step : step + len(resumed)]
    assert steps[: len(other)] not in (targets(other), steps[len(other) : 2 * len(other)])


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_ranks_share_each_global_batch_and_each_trajectory_exactly(monkeypatch, ranks):
    def on(rank, ranks):
        monkeypatch.setattr(batches, "rank_and_ranks", lambda: (rank, ranks))
        data = Simulations(numbered(70), batch_size=4, train_size=3)
        return list(data.train_dataloader()), list(data.test_dataloader())

    (whole, tested), shares = on(0, 1), [on(rank, ranks) for rank in range(ranks)]
    for step, batch in enumerate(whole):
        parts = [train[step] for train, _ in shares]
        mean = sum(part.weight * part.target.mean() for part in parts) / ranks
        assert mean == pytest.approx(batch.weight * batch.target.mean())

    def samples(blocks):
        return sorted(value for block in blocks for value in block.static[:, 0, 0].tolist())

    assert len({len(test) for _, test in shares}) == 1
    assert samples(block for _, test in shares for block in test) == samples(tested)
    assert len(samples(tested)) == 7


def test_normalisation_sees_the_training_subset_and_the_score_scale_does_not_move():
    small, large = (Simulations(numbered(), train_size=size) for size in (2, 16))
    chosen = small.subsets["train"].samples
    assert chosen == large.subsets["train"].samples[:2]
    found = small.model(torch.nn.Conv1d, kernel_size=1).normalisation
    assert found.mean["a"] == pytest.approx(numbered().a[chosen].mean().item())
    held_out = numbered().a[small.subsets["validation"].samples]
    assert small.score_scale == large.score_scale == {"a": pytest.approx(held_out.std().item())}


@pytest.mark.parametrize(
    ("data", "options", "reason"),
    [
        (numbered(), {"train_size": 17}, "17 train trajectories.*has 16"),
        (numbered(), {"history": 5}, "5 frames, too few"),
        (numbered(), {"batch_size": 0}, "batch_size must be at least 1"),
        (numbered(2), {}, "has 2 samples"),
        (numbered().rename(time="tick"), {}, "no variable has a .time. dimension"),
        (numbered().assign(e=lambda data: data.a.sum("x")), {}, "'e' lacks the dimension 'x'"),
    ],
)
def test_what_cannot_be_trained_on_is_refused(data, options, reason):
    with pytest.raises(InputError, match=reason):
        Simulations(data, **options)


@given(st.lists(st.integers(1, 5), min_size=20, max_size=20), st.integers(1, 7), st.integers(0, 30))
def test_every_window_of_unequal_simulations_is_seen_once_an_epoch(lengths, group, step):
    lengths[:3] = 5, 5, 5
    ragged = numbered()
    ragged["a"] = ragged.a.where(ragged.time < xr.DataArray(lengths, dims="sample"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "GROUP_TRAJECTORIES", group)
        data, resumed = (Simulations(ragged, batch_size=3) for _ in range(2))
    train, loader = data.subsets["train"].samples, data.train_dataloader()
    expected = sorted(100 * i + frame for i in train for frame in range(2, lengths[i]))
    epochs = [targets(loader) for _ in range(3)]
    assert all(sorted(itertools.chain(*epoch)) == expected for epoch in epochs)
    step %= 2 * len(loader)
    resumed.training_batches.load_state_dict({"step": step})
    assert targets(resumed.train_dataloader()) == [*itertools.chain(*epochs)][step:][: len(loader)]


@given(st.integers(12, 400), st.integers(1, 3))
def test_one_long_simulation_is_split_in_time_and_no_frame_is_shared(frames, history):
    data = Simulations(numbered(1, frames).squeeze("sample"), history=history)
    pieces = [
        data.store.read(subset.samples).frames[:, :, 0, 0] for subset in data.subsets.values()
    ]
    assert all((own.diff(dim=1) == 1).all() for own in pieces)
    used = torch.cat([own.flatten().sort().values for own in pieces])
    assert used.tolist() == list(range(len(used)))
    assert frames - len(used) < len(data.store)
    assert len(pieces[0]) >= len(pieces[1]) == len(pieces[2]) >= 1


def test_a_test_store_is_the_whole_test_split_and_the_other_keeps_none_back():
    official = (numbered(4, frames=7) + 5000).rename(x="X", a="A")
    data = Simulations(numbered(), test_store=official)
    assert [len(subset) for subset in data.subsets.values()] == [18, 2, 4]
    assert sorted(data.splits["train"] + data.splits["validation"]) == list(range(20))
    np.testing.assert_array_equal(next(iter(data.test_dataloader())).frames[:, :, 0], official.A)
    with pytest.raises(InputError, match="needs the variable 'p'"):
        Simulations(numbered(), test_store=official.drop_vars("p"))


@given(st.integers(3, 99))
def test_folds_are_splits_of_one_size_that_hold_out_different_samples(count):
    folds = [splits.fold_samples(count, seed=1, fold=fold) for fold in range(5)]
    assert all(sorted(itertools.chain(*fold.values())) == list(range(count)) for fold in folds)
    assert len({tuple(map(len, fold.values())) for fold in folds}) == 1
    assert all(folds[0].values())
    held = [sample for fold in folds for sample in fold["validation"] + fold["test"]]
    assert count < 10 or len(held) == len(set(held))


def test_a_simulation_stored_twice_is_not_both_learned_and_tested(waves):
    data = waves()
    split = Simulations(data).splits
    order = list(range(20))
    order[split["test"][0]] = split["train"][0]
    with pytest.raises(InputError, match="remove the copies"):
        Simulations(data.isel(sample=order)).model("resnet", width=2, blocks=1)
