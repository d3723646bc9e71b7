"""Loaded grid models under `torch.export` and `torch.compile`, against their eager output."""

import io

import pytest
import torch

import zoo
from zoo import checkpoint
from zoo.interpolation import coarsen
from zoo.layers.constants import constant

STORED = {name: checkpoint.read_description(name) for name in zoo.list_checkpoints()}
ON_GRIDS = [name for name, stored in STORED.items() if stored["wrapper"] != "solution"]
ONE_OF_EACH = list({STORED[name]["architecture"]: name for name in ON_GRIDS}.values())


def inputs(model, batch):
    """The arguments of `forward`: the model's example, scaled differently in each sample."""
    frames, static = (
        torch.stack([model.kept[name] * (1 + 0.01 * index) for index in range(batch)])
        for name in ("example_frames", "example_static")
    )
    if isinstance(model, zoo.Upscaler):
        return (coarsen(frames[:, 0], model.upscale, len(model.fields.axes)),)
    return (static,) if isinstance(model, zoo.Operator) else (frames, static)


@torch.no_grad()
def assert_like_eager(traced, model, batch):
    given = inputs(model, batch)
    found, expected = traced(*given), model(*given)
    torch.testing.assert_close(
        found / model.frame_scale, expected / model.frame_scale, rtol=1e-5, atol=1e-3
    )


def exported(model):
    given, batch = inputs(model, 2), {0: torch.export.Dim("batch")}
    return torch.export.export(model, given, dynamic_shapes=[batch] * len(given))


@pytest.mark.parametrize("name", ON_GRIDS)
def test_an_exported_checkpoint_serves_any_batch(name):
    model = zoo.load(name)
    program = exported(model)
    assert all("zoo" not in str(node.target) for node in program.graph.nodes)
    traced = program.module()
    for batch in (1, 3):
        assert_like_eager(traced, model, batch)


def test_an_exported_checkpoint_is_saved_whole():
    model, file = zoo.load("afno-darcy"), io.BytesIO()
    torch.export.save(exported(model), file)
    assert_like_eager(torch.export.load(file).module(), model, 3)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_checkpoint_compiles_into_one_graph(name):
    torch.compiler.reset()
    model = zoo.load(name)
    assert_like_eager(torch.compile(model, fullgraph=True, backend="eager"), model, 2)


def test_a_compiled_fno_follows_a_change_of_grid():
    torch.manual_seed(0)
    network = zoo.create("fno", in_channels=1, out_channels=1, width=4, modes=3, depth=1)
    compiled = torch.compile(network, fullgraph=True, backend="eager")
    for grid in ((9, 12), (14, 10)):
        x = torch.randn(2, 1, *grid)
        torch.testing.assert_close(compiled(x), network(x))


def test_a_constant_first_made_in_an_export_is_a_real_tensor():
    ramp = constant(lambda points: torch.arange(points) * 2.0)

    class Ramped(torch.nn.Module):
        def forward(self, x):
            return x + ramp(x.shape[1])

    torch.export.export(Ramped(), (torch.zeros(2, 3),))
    assert ramp(3).tolist() == [0, 2, 4]
