"""Predicting the change, coordinates as inputs, training through rollouts, averaged weights."""

import lightning
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import zoo
from datamodules import Simulations
from lit_modules import FieldLearning, score
from lit_modules.muon import Muon


class Constant(nn.Module):
    def __init__(self, in_channels, out_channels, value=0.0):
        super().__init__()
        self.in_channels, self.values = in_channels, torch.full((out_channels, 1, 1), value)

    def forward(self, x):
        self.seen = x
        return self.values.expand(len(x), -1, *x.shape[2:])


class Triples(Constant):
    channel_order = "triples"


def linear(data):
    torch.manual_seed(0)
    return data.model(nn.Conv2d, kernel_size=3, padding=1)


def test_a_change_is_added_to_the_last_frame_in_units_of_the_typical_change(waves):
    dataset = waves(shape=(6, 64))
    data = Simulations(dataset)
    squares = (dataset.isel(sample=data.subsets["train"].samples).diff("time") ** 2).mean()
    wind = float(squares.u + squares.v) / 2
    typical = torch.tensor([float(squares.heat), wind, wind]).sqrt().view(3, 1, 1)
    batch = next(iter(data.train_dataloader()))
    future = data.model(Constant, change=True, value=1.0).rollout(*batch[:2], steps=2)
    for step in 0, 1:
        assert_close(future[:, step], batch.frames[:, -1] + (step + 1) * typical)


def test_a_change_model_keeps_masked_points_masked_and_its_gradients_finite(waves, quiet_trainer):
    dataset = waves()
    dataset["heat"] = dataset.heat.where(dataset.x > 2)
    data = Simulations(dataset, training_rollout=2)
    model = data.model(nn.Conv2d, change=True, kernel_size=1)
    quiet_trainer(max_steps=3).fit(FieldLearning(model), data)
    assert model.network.weight.isfinite().all()
    forecast = model.predict(dataset, steps=2)
    assert (forecast.heat.isnull() == (forecast.x <= 2)).all()


@pytest.mark.parametrize(("network", "spare"), [(Constant, 0), (Triples, 1)])
def test_coordinates_follow_the_other_channels(waves, network, spare):
    dataset = waves()
    dataset.x.attrs["boundary"] = "closed"
    data = Simulations(dataset)
    batch = next(iter(data.train_dataloader()))
    plain, located = data.model(network), data.model(network, coordinates=True)
    plain(*batch[:2]), located(*batch[:2])
    y, x = torch.meshgrid(torch.linspace(-1, 1, 6), torch.linspace(-1, 1, 8), indexing="ij")
    added = torch.stack([y, x, *[0 * x] * spare]).expand(8, -1, -1, -1)
    assert_close(located.network.seen, torch.cat([plain.network.seen, added], 1))
    assert located.network.in_channels == located.network.seen.shape[1]


def test_a_saved_model_keeps_its_methods(waves, tmp_path):
    model = Simulations(waves()).model("gca-resnet", width=2, change=True, coordinates=True)
    zoo.save(model, tmp_path / "model")
    assert zoo.load(tmp_path / "model").predict(waves()).identical(model.predict(waves()))


def test_a_training_rollout_feeds_the_model_its_own_output(waves, quiet_trainer):
    data = Simulations(waves(), training_rollout=3)
    model, batch = linear(data), next(iter(data.train_dataloader()))
    frames, errors = batch.frames, []
    for truth in batch.target.unbind(1):
        frames = torch.cat([frames[:, 1:], model(frames, batch.static)], 1)
        errors.append(((frames[:, -1] - truth) / model.frame_scale).square().mean())
    assert len(errors) == 3
    (expected,) = torch.autograd.grad(sum(errors) / 3, model.network.weight)
    found = []
    model.network.weight.register_hook(found.append)
    quiet_trainer(max_steps=1).fit(FieldLearning(model), data)
    assert_close(found, [expected])


def test_the_last_epochs_go_without_symmetries(waves, quiet_trainer):
    data, plain = Simulations(waves()), []
    model = linear(data)
    floor = next(iter(data.train_dataloader())).static[0, :1]
    expected = (floor - model.normalisation.mean["floor"]) / model.normalisation.scale["floor"]
    model.network.register_forward_pre_hook(
        lambda _, x: plain.append(torch.allclose(x[0][0, 6:7], expected, atol=1e-5))
    )
    task = FieldLearning(model, symmetries=["shift-x"], plain_epochs=1.5)
    quiet_trainer(max_epochs=3, limit_val_batches=0).fit(task, data)
    assert plain[12:] == [True] * 12
    assert sum(plain[:12]) < 6


class Recording(lightning.Callback):
    def __init__(self):
        self.weights = {}

    def on_train_batch_end(self, trainer, module, *_):
        self.weights[trainer.global_step] = module.model.network.weight.detach().clone()


@pytest.mark.parametrize("options", [{"limit_val_batches": 0}, {"accumulate_grad_batches": 2}])
def test_training_ends_with_the_moving_average_that_was_validated(waves, quiet_trainer, options):
    data, record = Simulations(waves()), Recording()
    task = FieldLearning(linear(data), learning_rate=0.03, averaging=0.25)
    quiet_trainer(max_steps=12, callbacks=[record], **options).fit(task, data)
    average = sum(record.weights[step] for step in (1, 2, 3)) / 3
    for step in range(4, 13):
        average = (2 * average + record.weights[step]) / 3
    assert_close(task.model.network.weight, average)
    if task.best.weights:
        kept = score(task.model, data.val_dataloader(), scale=data.score_scale)
        assert kept["mse"] == pytest.approx(task.best.score)


def test_the_average_survives_a_resume(waves, quiet_trainer, tmp_path):
    def train(**options):
        data = Simulations(waves())
        task = FieldLearning(linear(data), learning_rate=0.03, averaging=0.5)
        saving = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1)
        settings = {"enable_checkpointing": True, "callbacks": [saving]}
        quiet_trainer(max_steps=16, **settings).fit(task, data, **options)
        return task.model.network.weight

    assert torch.equal(train(), train(ckpt_path=tmp_path / "step=8.ckpt"))


@pytest.mark.parametrize("name", ["unet", "gca-resnet", "ufno", "gca-fno", "fno"])
def test_muon_takes_nearly_all_of_a_grid_networks_weights(name):
    with torch.device("meta"):
        network = zoo.create(name, in_channels=6, out_channels=3, width=16)
    taken = sum(w.numel() for stack in Muon(network).stacks.values() for w in stack)
    assert taken > 0.95 * sum(w.numel() for w in network.parameters())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: Simulations(d, upscale=2).model("unet", change=True), "change applies to time"),
        (lambda d: Simulations(d, upscale=2, training_rollout=2), "applies to time stepping"),
        (lambda d: Simulations(d, training_rollout=5), "6 frames"),
        (lambda d: FieldLearning(linear(Simulations(d)), averaging=2), "averaging"),
    ],
)
def test_mistakes_are_named(waves, make, message):
    with pytest.raises(zoo.InputError, match=message):
        make(waves())


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_a_variable_that_never_changes_stays_put_in_any_units(waves, unit):
    dataset = waves()
    dataset["heat"] = unit * (dataset.heat.isel(time=0, drop=True) + 0 * dataset.heat - 300)
    data = Simulations(dataset)
    model = data.model(Constant, change=True, value=1.0)
    batch = next(iter(data.train_dataloader()))
    drift = (model(*batch[:2]) - batch.target)[:, :, 0] / float(dataset.heat.std())
    assert drift.abs().max() == pytest.approx(1e-3, rel=0.2)


def test_a_first_simulation_of_one_frame_leaves_the_typical_change_alone(waves, monkeypatch):
    dataset = waves()
    first = Simulations(dataset).subsets["train"].samples[0]
    for name in ("heat", "u", "v"):
        dataset[name][first, 1:] = float("nan")
    whole = Simulations(dataset).subsets["train"].change_scale
    monkeypatch.setattr("datamodules.subset.READ_BYTES", 1)
    assert Simulations(dataset).subsets["train"].change_scale == pytest.approx(whole)


def test_a_training_rollout_leaves_the_test_pieces_of_one_simulation_alone(waves):
    long = waves(samples=1, frames=60)
    plain, rolled, far = (Simulations(long, training_rollout=steps) for steps in (1, 3, 12))
    assert plain.subsets["test"].summary.digests == rolled.subsets["test"].summary.digests
    assert next(iter(far.train_dataloader())).target.shape[1] == 12
