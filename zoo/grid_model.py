"""A grid network joined to its fields: normalisation, packing and unpacking, in one place."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from math import nan, prod
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor, nn

from zoo import packing
from zoo.errors import InputError
from zoo.fields import MASK, Fields
from zoo.layout import Layout
from zoo.normalisation import Normalisation
from zoo.operators.domain import with_positions
from zoo.task import Task
from zoo.wrapper import Architecture, Wrapper, evaluating

if TYPE_CHECKING:
    import xarray as xr

POINTS_PER_BATCH = 2**18
"""`predict` takes as many samples at a time as have this many grid points together."""


class GridModel(Wrapper):
    """The parent of `Stepper`, `Operator` and `Upscaler`, which all train through `step`.

    The network maps (batch, channels, *grid) to (batch, channels, *grid). Its attribute
    `channel_order`, "plain" if it has none, says how variables are packed, and `any_resolution`
    whether it serves other grids on the same domain.

    `kept` holds `mean_frame`, the training mean at each grid point, and `example_frames` and
    `example_static`, the input of one test sample. `masks` are those of all training samples, if
    they have the same. `layout` is how the training data was read, and how `predict` reads.

    A masked point reaches the network as the variable's mean, and is NaN in a prediction.
    """

    mean: Tensor
    scale: Tensor
    output_scale: Tensor
    inputs: Tensor
    outputs: Tensor
    masks: Tensor

    def __init__(
        self, network: nn.Module, fields: Fields, *, normalisation: Normalisation, **task: Any
    ) -> None:
        super().__init__(network)
        task.setdefault("history", 0)
        self.task = Task(fields, **task)
        self.fields = fields
        self.layout = Layout()
        self.history, self.horizon = self.task.history, self.task.horizon
        self.upscale = self.task.upscale
        self.normalisation = normalisation
        self.any_resolution = bool(getattr(network, "any_resolution", False)) and self.upscale == 1

        frames_in, frames_out = self.task.frames_in, self.task.frames_out
        names = [variable.name for variable in fields.moving * frames_in + fields.static]
        order = getattr(network, "channel_order", "plain")
        inputs = packing.input_slots(fields, frames_in, order)
        outputs = packing.output_slots(fields, frames_out, order)
        self.output_channels = len(outputs)
        self.triples = order == "triples"
        units = normalisation.scale | (normalisation.change if self.task.change else {})
        # The predicted variables come first, and then every input.
        rows = [variable.name for variable in fields.moving] + names
        column = (-1, *[1] * len(fields.axes))
        places = {variable.name: index for index, variable in enumerate(fields.static)}
        derived = {
            "masks": torch.tensor([places.get(name + MASK, len(places)) for name in rows]),
            "mean": torch.tensor([normalisation.mean[name] for name in rows]).view(column),
            "scale": torch.tensor([normalisation.scale[name] for name in rows]).view(column),
            "output_scale": torch.tensor([units[v.name] for v in fields.moving]).view(column),
            "inputs": torch.tensor([len(names) if slot is None else slot for slot in inputs]),
            "outputs": torch.tensor(
                [outputs.index(slot) for slot in range(frames_out * len(fields.moving))]
            ).view(frames_out, -1),
        }
        for name, tensor in derived.items():
            self.register_buffer(name, tensor, persistent=False)

    @classmethod
    def create(
        cls,
        architecture: Architecture,
        fields: Fields,
        *,
        normalisation: Normalisation,
        history: int = 0,
        horizon: int = 1,
        upscale: int = 1,
        unroll: bool = False,
        change: bool = False,
        coordinates: bool = False,
        **arguments: Any,
    ) -> Self:
        """Build the network too, with the channels and boundaries that the `Task` calls for."""
        task = Task(fields, history, horizon, upscale, unroll, change, coordinates)
        network, name, recorded = cls.build(
            architecture, task.network_arguments(architecture), arguments
        )
        model = cls(network, normalisation=normalisation, **vars(task))
        model.architecture, model.arguments = name, recorded
        return model

    def description(self) -> dict[str, Any]:
        described = {"normalisation": asdict(self.normalisation), "layout": self.layout.to_dict()}
        return described | asdict(self.task)

    @classmethod
    def from_description(cls, network: nn.Module, stored: Mapping[str, Any]) -> Self:
        task = {key: stored[key] for key in Task.__annotations__ if key in stored}
        task["fields"] = Fields.from_dict(stored["fields"])
        model = cls(network, normalisation=Normalisation(**stored["normalisation"]), **task)
        model.layout = Layout.from_dict(stored.get("layout", {}))
        return model

    @property
    def frame_scale(self) -> Tensor:
        """The scale of each predicted variable, shaped to divide a frame."""
        return self.scale[: self.outputs.shape[1]]

    @property
    def frame_mean(self) -> Tensor:
        return self.mean[: self.outputs.shape[1]]

    def step(self, frames: Tensor, static: Tensor | None = None) -> Tensor:
        """The prediction, (batch, horizon, moving, *grid).

        Args:
            frames: (batch, history, moving, *grid), oldest first.
            static: (batch, static, *grid), if the fields have static variables or parameters.
        """
        channels = self.network(self.pack(frames, static))
        origin = frames[:, -1:] if self.task.change else self.frame_mean
        return self.masked(self.unpack(channels, frames.shape[3:]) + origin, static)

    def masked(self, frames: Tensor, static: Tensor | None, fill: Tensor | float = nan) -> Tensor:
        """Frames (batch, any, moving, *grid), with `fill` at their masked points."""
        if static is None or not self.fields.masked:
            return frames
        known = self._known(static)[:, None, : self.outputs.shape[1]]
        return torch.where(known, frames, fill)

    def rollout(self, frames: Tensor, static: Tensor | None = None, *, steps: int) -> Tensor:
        """Without time there is one step to take."""
        return self.step(frames, static)

    def differentiate(
        self, frames: Tensor, static: Tensor | None, wanted: Iterable[tuple[int, ...]]
    ) -> dict[tuple[int, ...], Tensor]:
        """`step` under the key (), and its derivatives along the `wanted` tuples of grid axes.

        They come from the network's own `differentiate`, which works on the unit domain.
        """
        differentiate = getattr(self.network, "differentiate", None)
        if differentiate is None or self.task.unroll or self.task.change or self.upscale > 1:
            raise InputError(f"{self.architecture} has no exact derivatives in this task")
        found = {
            axes: self.unpack(channels, frames.shape[3:])
            / prod(self.fields.axes[axis].extent for axis in axes)
            for axes, channels in differentiate(self.pack(frames, static), wanted).items()
        }
        return found | {(): found[()] + self.frame_mean}

    def pack(self, frames: Tensor, static: Tensor | None) -> Tensor:
        """The network's input."""
        values = frames.flatten(1, 2)
        if static is not None:
            values = torch.cat([values, static], dim=1)
        predicted = self.outputs.shape[1]
        if frames.shape[1] != self.task.frames_in or values.shape[1] != len(self.mean) - predicted:
            raise InputError(
                f"expected {self.task.frames_in} frames of {predicted} variables and "
                f"{len(self.fields.static)} static ones; got frames of shape {tuple(frames.shape)} "
                f"and {0 if static is None else static.shape[1]} static ones"
            )
        values = (values - self.mean[predicted:]) / self.scale[predicted:]
        if static is not None and self.fields.masked:
            values = torch.where(self._known(static)[:, predicted:], values, 0)
        channels = torch.cat([values, torch.zeros_like(values[:, :1])], dim=1)[:, self.inputs]
        if not self.task.coordinates:
            return channels
        located = with_positions(
            channels.movedim(1, -1), self.fields.boundaries, triples=self.triples
        )
        return located.movedim(-1, 1)

    def unpack(self, channels: Tensor, grid: Iterable[int]) -> Tensor:
        """The network's output as frames in physical units, less their mean or the last frame."""
        expected = (self.output_channels, *grid)
        if channels.shape[1:] != expected:
            raise InputError(
                f"the network must return {expected} per sample, not {tuple(channels.shape[1:])}"
            )
        # Physical values never pass through bfloat16: it would round a height of 8 km to 32 m.
        return channels[:, self.outputs].to(self.scale.dtype) * self.output_scale

    def example(self) -> "xr.Dataset":
        """An input for `predict`, from a sample that the model never learned from."""
        raise NotImplementedError

    def _known(self, static: Tensor) -> Tensor:
        """Where each predicted variable, and then each input, has values."""
        return torch.cat([static, torch.ones_like(static[:, :1])], dim=1)[:, self.masks] > 0.5

    def _example(self) -> tuple[Tensor, Tensor]:
        if "example_frames" not in self.kept:
            raise InputError("this model was not made from a DataModule, so it has no example")
        return self.kept["example_frames"][None].clone(), self.kept["example_static"][None].clone()

    @torch.no_grad()
    def _in_batches(self, frames: Tensor, static: Tensor, *, steps: int = 1) -> Tensor:
        size = max(1, POINTS_PER_BATCH // (prod(frames.shape[3:]) * self.upscale**2))
        with evaluating(self):
            parts = [
                self.rollout(some.to(self.mean), fixed.to(self.mean), steps=steps).cpu()
                for some, fixed in zip(frames.split(size), static.split(size), strict=True)
            ]
        return torch.cat(parts)
