"""What training does for a GPU's sake, as far as a CPU can show it; and the same on a GPU."""

import json
import traceback
from contextlib import ExitStack, contextmanager
from pathlib import Path

import lightning
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import zoo
from datamodules import Simulations
from lit_modules import FieldLearning
from lit_modules.compilation import GRAPHS, Compiled, can_compile, choose_mode
from recipes import fit
from recipes.config import parse_config
from recipes.sources import make_run

SMALL = {
    "resnet": {"width": 4, "blocks": 1},
    "gca-unet": {"width": 2, "blocks": 1, "multipliers": [1, 2]},
    "clifford-resnet": {"width": 2, "blocks": 1},
    "rotational-resnet": {"width": 2, "blocks": 1},
    "fno": {"width": 4, "modes": 2, "depth": 2},
}


@pytest.mark.parametrize(
    ("steps", "flops", "replayable", "mode"),
    [
        (2_000, 1e9, True, None),
        (50_000, 1e9, True, GRAPHS),
        (50_000, 1e9, False, "default"),
        (2_000, 1e13, True, "default"),
        (100, 1e13, True, None),
    ],
)
def test_a_long_run_is_compiled_and_small_steps_get_graphs(steps, flops, replayable, mode):
    assert choose_mode(steps=steps, flops=flops, replayable=replayable) == mode


def run_of(store, name="resnet", *, data=(), model=(), **trainer):
    config = {
        "network": {"class_path": name, "init_args": SMALL[name]},
        "data": {"init_args": {"store": str(store), **dict(data)}},
        "model": {"init_args": dict(model)},
        "trainer": trainer,
        "wandb": {"mode": "off"},
    }
    return make_run(parse_config(config))


@pytest.mark.parametrize(
    ("options", "mode"),
    [
        ({"max_steps": 2_000}, None),
        ({"max_steps": 50_000}, GRAPHS),
        ({"max_steps": 10_000, "accumulate_grad_batches": 2}, "default"),
        ({"max_steps": 50_000, "data": {"training_rollout": 2}}, "default"),
    ],
)
def test_what_a_run_would_get_on_a_gpu(store, monkeypatch, options, mode):
    run = run_of(store, **options)
    assert not can_compile(torch.device("cpu"))
    monkeypatch.setattr(fit, "can_compile", lambda device: True)
    trainer = fit.make_trainer(run)
    assert fit._compile(trainer, run.module(), run) == mode
    added = [each.mode for each in trainer.callbacks if isinstance(each, Compiled)]
    assert added == [mode] * bool(mode)


def trained(store, *callbacks, name="resnet", accelerator="cpu", **arguments):
    """For two epochs of two full batches and a short one."""
    torch.manual_seed(0)
    data = Simulations(store, train_size=5)
    model = data.model(name, **(arguments or SMALL[name]))
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    trainer = lightning.Trainer(
        max_steps=6, accelerator=accelerator, devices=1, callbacks=list(callbacks), **quiet
    )
    trainer.fit(FieldLearning(model), data)
    assert "forward" not in vars(model.network)
    return model.state_dict()


class Noisy(torch.nn.Sequential):
    """With running statistics and dropout, which a rehearsal must leave alone."""

    def __init__(self, in_channels, out_channels, rate):
        first = torch.nn.Conv2d(in_channels, out_channels, 1, bias=False)
        super().__init__(first, torch.nn.BatchNorm2d(out_channels), torch.nn.Dropout(rate))


def test_compiled_training_equals_eager_and_compiles_once(store):
    graphs, calls = [], []

    def backend(graph, _):
        graphs.append(graph)
        return lambda *inputs: calls.append(1) or graph(*inputs)

    found = trained(store, Compiled(backend=backend), name=Noisy, rate=0.5)
    torch.testing.assert_close(found, trained(store, name=Noisy, rate=0.5))
    assert (len(graphs), len(calls)) == (1, 1 + 4)


def test_training_goes_on_if_compiling_fails(store):
    def backend(graph, _):
        raise RuntimeError("no compiler here")

    with pytest.warns(UserWarning, match="without compilation.*no compiler here"):
        found = trained(store, Compiled(backend=backend))
    torch.testing.assert_close(found, trained(store))


def test_a_config_may_ask_for_compilation_and_the_folder_records_it(store, tmp_path):
    asked = {"class_path": "lit_modules.compilation.Compiled", "init_args": {"backend": "eager"}}
    fit.fit(run_of(store, max_steps=2, callbacks=[asked]), tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["starts"][0]["compilation"] == "default"
    assert zoo.load(tmp_path).architecture == "resnet"


class Watched(lightning.Callback):
    """Keeps a context from the start of the third step to that of the fourth. Neither logs."""

    context = None

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 2:
            self.stack = ExitStack()
            self.stack.enter_context(self.context())
        elif trainer.global_step == 3:
            self.stack.close()

    def on_exception(self, *_):
        self.stack.close()


class Crossings(TorchDispatchMode):
    """Where a value leaves a tensor for Python, or Python's values enter one."""

    OPERATIONS = ("_local_scalar_dense", "nonzero", "masked_select", "lift_fresh", "check_errors")

    def __init__(self):
        super().__init__()
        self.places, self.count = [], 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.count += 1
        if any(name in str(operation) for name in self.OPERATIONS):
            self.places.append(f"{operation}: {traceback.extract_stack()[-5:-1]}")
        return operation(*arguments, **options or {})


def watch(store, folder, monkeypatch, context, name, **options):
    monkeypatch.setattr(Watched, "context", staticmethod(context))
    make = fit.make_trainer

    def with_watch(run, callbacks, **defaults):
        return make(run, callbacks=[Watched(), *callbacks], **defaults)

    monkeypatch.setattr(fit, "make_trainer", with_watch)
    fit.fit(run_of(store, name, max_steps=5, log_every_n_steps=2, **options), Path(folder))


@pytest.mark.parametrize("name", SMALL)
def test_no_value_crosses_between_python_and_a_tensor_in_a_step(store, tmp_path, monkeypatch, name):
    crossings = Crossings()
    options = {"model": {"averaging": 0.5}, "accelerator": "cpu"}
    watch(store, tmp_path, monkeypatch, lambda: crossings, name, **options)
    assert crossings.count > 100
    assert not crossings.places


@contextmanager
def refusing_to_wait():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.cuda
@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
@pytest.mark.parametrize("name", SMALL)
def test_a_step_never_waits_for_the_gpu(store, tmp_path, monkeypatch, name, optimiser):
    watch(store, tmp_path, monkeypatch, refusing_to_wait, name, model={"optimiser": optimiser})


@pytest.mark.cuda
@pytest.mark.filterwarnings("error:training without compilation")
@pytest.mark.parametrize("mode", ["default", GRAPHS])
@pytest.mark.parametrize("name", SMALL)
def test_compiled_training_on_a_gpu_follows_eager(store, name, mode):
    torch.compiler.reset()
    found = trained(store, Compiled(mode), name=name, accelerator="cuda")
    expected = trained(store, name=name, accelerator="cuda")
    apart = torch.cat([(found[key] - expected[key]).flatten() for key in expected])
    assert apart.abs().median() < 1e-4  # A step moves a weight by about 3e-3.
