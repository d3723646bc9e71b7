import math

import lightning
import pytest
import torch
from torch import nn

from datamodules import Simulations
from lit_modules import FieldLearning, score
from lit_modules.baselines import Persistence


def linear_task(data, **options):
    torch.manual_seed(0)
    model = data.model(nn.Conv2d, kernel_size=3, padding=1, padding_mode="circular")
    return FieldLearning(model, **options)


class Watch(lightning.Callback):
    def __init__(self):
        self.rates, self.scores, self.norms = [], {}, []

    def on_train_batch_start(self, trainer, *_):
        self.rates.append(trainer.optimizers[0].param_groups[0]["lr"])

    def on_train_batch_end(self, trainer, module, *_):
        self.norms.append(torch.nn.utils.get_total_norm([p.grad for p in module.parameters()]))

    def on_validation_end(self, trainer, module):
        if not trainer.sanity_checking:
            self.scores[trainer.global_step] = trainer.callback_metrics["validation/mse"].item()


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_a_plain_trainer_learns_the_drift(waves, quiet_trainer, precision):
    data = Simulations(waves(samples=40))
    task = linear_task(data, learning_rate=0.03)
    trainer = quiet_trainer(max_steps=150, precision=precision)
    trainer.fit(task, data)
    (tested,) = trainer.test(task, data, verbose=False)
    simple = score(Persistence(data.task), data.test_dataloader(), scale=data.score_scale)
    assert tested["test/mse"] < simple["mse"] / 50
    direct = score(task.model, data.test_dataloader(), scale=data.score_scale)
    assert {f"test/{name}": value for name, value in direct.items()} == pytest.approx(tested)


def test_the_rate_warms_up_then_follows_a_cosine_and_the_last_step_is_validated(
    waves, quiet_trainer
):
    data, watch = Simulations(waves()), Watch()
    task = linear_task(data, learning_rate=0.1, warmup=0.2, gradient_clip=0.01)
    quiet_trainer(max_steps=20, callbacks=[watch]).fit(task, data)
    cosine = [0.05 * (1 + math.cos(math.pi * step / 16)) for step in range(16)]
    assert watch.rates == pytest.approx([0.025, 0.05, 0.075, 0.1, *cosine])
    assert list(watch.scores) == [8, 16, 20]
    assert max(watch.norms) == pytest.approx(0.01, rel=1e-3)


def test_training_ends_with_the_best_weights_not_the_last(waves, quiet_trainer):
    class Spoil(Watch):
        def on_train_batch_end(self, trainer, module, *_):
            if trainer.global_step == 20:
                module.model.network.weight.data += 1

    data, watch = Simulations(waves()), Spoil()
    task = linear_task(data, learning_rate=0.01)
    quiet_trainer(max_epochs=3, callbacks=[watch]).fit(task, data)
    assert watch.scores[24] > 10 * watch.scores[16]
    assert task.best.step == 16
    kept = score(task.model, data.val_dataloader(), scale=data.score_scale)
    assert kept["mse"] == pytest.approx(watch.scores[16])


def test_a_second_fit_does_not_fall_back_on_the_weights_of_the_first(waves, quiet_trainer):
    task = linear_task(Simulations(waves()), learning_rate=0.03)
    quiet_trainer(max_steps=60).fit(task, Simulations(waves()))
    first, before = task.best.score, task.model.network.weight.clone()
    backwards = waves().isel(time=slice(None, None, -1)).assign_coords(time=waves().time)
    quiet_trainer(max_steps=2).fit(task, Simulations(backwards))
    assert task.best.score > first
    assert not torch.equal(task.model.network.weight, before)


def test_divergence_stops_the_training_and_is_recorded(waves, quiet_trainer):
    data = Simulations(waves())
    task, trainer = linear_task(data, learning_rate=1e30), quiet_trainer(max_epochs=9)
    trainer.fit(task, data)
    assert task.best.diverged
    assert trainer.global_step == 8


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_a_gpu_holds_the_data_and_trains_as_the_cpu_does(waves, quiet_trainer, precision):
    found = []
    for options in ({}, {"accelerator": "cuda", "devices": 1, "precision": precision}):
        data = Simulations(waves())
        task = linear_task(data)
        quiet_trainer(max_steps=20, **options).fit(task, data)
        found.append(task.best.score)
    assert data.subsets["train"].held.frames.is_cuda
    assert found[1] == pytest.approx(found[0], rel=0.05)
