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
from lit_modules import FieldLearning, replay
from lit_modules.compilation import Compiled
from lit_modules.replay import Replayed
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


def run_of(store, name="resnet", *, data=(), model=(), **trainer):
    config = {
        "network": {"class_path": name, "init_args": SMALL[name]},
        "data": {"init_args": {"store": str(store), **dict(data)}},
        "model": {"init_args": dict(model)},
        "trainer": trainer,
        "wandb": {"mode": "off"},
    }
    return make_run(parse_config(config))


def trained(store, *callbacks, name="resnet", accelerator="cpu", options=(), data=(), **arguments):
    """For two epochs of two full batches and a short one."""
    torch.manual_seed(0)
    data = Simulations(store, train_size=5, **dict(data))
    model = data.model(name, **(arguments or SMALL[name]))
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    trainer = lightning.Trainer(
        max_steps=6,
        accelerator=accelerator,
        devices=1,
        callbacks=list(callbacks),
        **quiet,
        **dict(options),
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


def test_training_goes_on_where_nothing_can_be_replayed(store):
    with pytest.warns(UserWarning, match="without CUDA graphs: the network is not on a GPU"):
        found = trained(store, Replayed())
    torch.testing.assert_close(found, trained(store))


def test_real_and_complex_weights_are_not_replayed_together():
    network = torch.nn.ParameterList([torch.ones(1), torch.ones(1, dtype=torch.cfloat)])
    with pytest.raises(RuntimeError, match="several types"):
        Replayed().prepare(network, torch.ones(1))


def test_a_config_may_ask_for_compilation_and_the_folder_records_it(store, tmp_path):
    asked = {"class_path": "lit_modules.compilation.Compiled", "init_args": {"backend": "eager"}}
    fit.fit(run_of(store, max_steps=2, callbacks=[asked]), tmp_path)
    (start,) = json.loads((tmp_path / "run.json").read_text())["starts"]
    assert start["compilation"] == "compilation in mode default"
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
@pytest.mark.parametrize("name", ["gca-unet", "fno"])
def test_compiled_training_on_a_gpu_follows_eager(store, name):
    torch.compiler.reset()
    assert_alike(store, Compiled(), name=name)


def assert_alike(store, callback, **settings):
    found = trained(store, callback, accelerator="cuda", **settings)
    expected = trained(store, accelerator="cuda", **settings)
    apart = torch.cat([(found[key] - expected[key]).flatten() for key in expected])
    assert apart.abs().median() < 1e-4  # A step moves a weight by about 3e-3.


@pytest.fixture
def replays(monkeypatch):
    calls, apply = [], replay._Replay.apply
    monkeypatch.setattr(replay._Replay, "apply", lambda *given: calls.append(1) or apply(*given))
    return calls


@pytest.mark.cuda
@pytest.mark.filterwarnings("error:training without")
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("name", zoo.list_models("convolutional", "operators"))
def test_replayed_training_follows_eager(store, replays, name, precision):
    assert_alike(store, Replayed(), name=name, width=8, options={"precision": precision})
    assert len(replays) == 4


@pytest.mark.cuda
@pytest.mark.filterwarnings("error:training without")
@pytest.mark.parametrize(
    "settings",
    [
        {"options": {"accumulate_grad_batches": 2}},
        {"options": {"precision": "16-mixed"}},
        {"data": {"training_rollout": 2}},
        {"name": Noisy, "rate": 0.0},
    ],
)
def test_replaying_among_other_methods(store, replays, settings):
    assert_alike(store, Replayed(), **settings)
    assert replays


@pytest.mark.cuda
def test_a_pass_that_needs_much_memory_is_not_recorded(store, replays, monkeypatch):
    monkeypatch.setattr(replay, "MOST_MEMORY", 0)
    assert_alike(store, Replayed())
    assert not replays
