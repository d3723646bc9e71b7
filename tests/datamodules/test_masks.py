import numpy as np
import pytest
import torch
import xarray as xr
from torch import nn

import zoo
from datamodules import Simulations, Store
from datamodules import store as stores
from datamodules.subset import Subset
from lit_modules import score
from lit_modules.baselines import baselines
from lit_modules.data_loss import DataLoss
from zoo import InputError

DIMS = ("sample", "time", "y", "x")
LENGTHS = [3, 6, 4, 6, 2, 5]


def ocean(ragged=True):
    """`a` has other land in each sample, and `b` has none."""
    random = np.random.default_rng(0)
    a, b = 5 + random.normal(size=(2, 6, 6, 4, 4))
    a = np.where(random.random((6, 1, 4, 4)) < 0.3, np.nan, a)
    for sample, length in enumerate(LENGTHS * ragged):
        a[sample, length:] = b[sample, length:] = np.nan
    return xr.Dataset({"a": (DIMS, a), "b": (DIMS, b)}).astype("float32")


def linear(data):
    return data.model(nn.Conv2d, kernel_size=3, padding=1)


def test_normalisation_and_scores_leave_masks_and_padding_out():
    data, values = Simulations(ocean(), history=1), ocean().a.values
    model, trained = linear(data), values[data.subsets["train"].samples]
    assert model.normalisation.mean["a"] == pytest.approx(np.nanmean(trained))
    assert model.normalisation.scale["a"] == pytest.approx(np.nanstd(trained))

    rivals, blocks = baselines(model, data.test_dataloader()), [data.store.read(range(6))]
    found = score(rivals["persistence"], blocks, scale={"a": 2, "b": 1}, rollout_steps=3)
    own = [values[sample, :length] for sample, length in enumerate(LENGTHS)]
    steps = [np.nanmean((x[t + 1] - x[t]) ** 2) for x in own for t in range(len(x) - 1)]
    rolls = [np.nanmean((x[t + 1 : t + 4] - x[t]) ** 2) for x in own for t in range(len(x) - 3)]
    assert found["mse_a"] == pytest.approx(np.mean(steps) / 4)
    assert found["rollout_mse_a"] == pytest.approx(np.mean(rolls) / 4)
    for forecaster in (model, rivals["mean"]):
        assert np.isfinite([*score(forecaster, blocks, scale={"a": 1, "b": 1}).values()]).all()
    nn.init.constant_(model.network.bias[:1], torch.nan)
    assert np.isnan(score(model, blocks, scale={"a": 1, "b": 1})["mse_a"])


@pytest.mark.parametrize("kind", ["mse", "relative-l2"])
def test_a_masked_loss_is_the_loss_of_the_rest_and_has_no_gradient_in_the_mask(kind):
    guess, truth = torch.randn(2, 3, 1, 2, 4, 6, generator=torch.Generator().manual_seed(0))
    truth[..., 4:] = torch.nan
    scale = torch.tensor([1.0, 3.0]).view(2, 1, 1)
    loss = DataLoss(kind, 0.5, masked=True)(guess.requires_grad_(), truth, scale)
    expected = DataLoss(kind, 0.5)(guess[..., :4], truth[..., :4], scale)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, guess) for x in (loss, expected)))


def test_the_network_sees_the_mask_and_the_saved_model_predicts_nan_in_it(tmp_path):
    given = ocean(ragged=False)
    zoo.save(linear(Simulations(given)), tmp_path)
    model, seen = zoo.load(tmp_path, network=nn.Conv2d(5, 2, 3, padding=1)), []
    model.network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    forecast = model.predict(given, steps=6)
    np.testing.assert_array_equal(forecast.a.isnull(), given.a.isnull())
    assert forecast.b.notnull().all()
    assert all(channels.isfinite().all() for channels in seen)
    np.testing.assert_array_equal(seen[-1][:, 4] < 0, given.a[:, 0].isnull())
    with pytest.raises(InputError, match="'a' in sample 0"):
        model.predict(ocean())


def test_a_steady_target_takes_its_mask_from_the_data_or_else_from_training():
    varied = ocean().isel(time=0)
    model = linear(Simulations(varied, targets="a"))
    np.testing.assert_array_equal(model.predict(varied).a.isnull(), varied.a.isnull())
    assert model.predict(model.example()).a.isnull().any()
    with pytest.raises(InputError, match="mask of 'a' differs"):
        model.predict(varied[["b"]])
    fixed = varied.assign(a=varied.b + varied.a[0]).assign_coords(y=[3, 2, 1, 0])
    solved = linear(Simulations(fixed, targets="a")).predict(fixed[["b"]])
    np.testing.assert_array_equal(solved.a.isnull(), fixed.a.isnull())


def test_super_resolution_does_not_spread_a_mask():
    data = Simulations(ocean(), upscale=2)
    model = linear(data)
    for each in (model, *baselines(model, data.test_dataloader()).values()):
        assert np.isfinite(score(each, [data.store.read(range(6))], scale=data.score_scale)["mse"])
    coarse = ocean(ragged=False).isel(y=slice(0, 4, 2), x=slice(0, 4, 2))
    np.testing.assert_array_equal(
        model.predict(coarse).a[..., ::2, ::2].isnull(), coarse.a.isnull()
    )


def test_padding_does_not_change_what_identifies_a_sample():
    padded, cut = (
        Subset(Store(x), range(6)).summary for x in (ocean(), -(-ocean()).isel(time=slice(4)))
    )
    assert padded.lengths == LENGTHS
    same = [ours == theirs for ours, theirs in zip(padded.digests, cut.digests, strict=True)]
    assert same == [length <= 4 for length in LENGTHS]


@pytest.mark.parametrize(
    ("place", "value", "reason"),
    [
        ((1, 3, 0, 0), np.nan, "does not stay in place from frame 2 to 3"),
        ((1, 2), np.nan, "is missing in frame 2"),
        ((1, 5), np.nan, "is missing in frame 5"),
        ((1,), np.nan, "NaN everywhere"),
        ((1, 0, 0, 0), np.inf, "infinite"),
        ((1, slice(None), 0, 0), 9.96921e36, "beyond .*`_FillValue`"),
    ],
)
def test_other_nan_is_refused_with_its_variable_and_cause(place, value, reason):
    data = ocean()
    data.b[place] = value
    with pytest.raises(InputError, match=f"'b' in sample 1 .*{reason}"):
        Store(data).read(range(6))


def test_a_mask_that_the_first_look_misses_is_refused_until_it_is_named(monkeypatch):
    monkeypatch.setattr(stores, "PROBED", (2, 2))
    data = ocean()
    data.b[3, :, 0, 0] = np.nan
    with pytest.raises(InputError, match=r"'b' in sample 3 .*`masked`"):
        Store(data).read([3])
    assert Simulations(data, masked="B").store.read([3]).static[0, 1].sum() == 15
