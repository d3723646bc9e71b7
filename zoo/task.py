"""What a grid network is asked to do with some fields, and the arguments that follow from it."""

from dataclasses import dataclass
from typing import Any

from zoo import packing, registry
from zoo.errors import InputError, require_range
from zoo.fields import Fields
from zoo.operators.domain import count_position_features
from zoo.wrapper import Architecture, accepted

UPSCALES = (1, 2, 4, 8, 16)
METHODS = ("unroll", "change", "coordinates")
"""The options of a `Task` that say how a network meets it, and leave its data and scores alone."""


@dataclass(frozen=True)
class Task:
    """Time stepping, a steady problem, or super-resolution.

    Args:
        history: Past frames that a model sees. The other two tasks have none.
        horizon: Frames that it predicts in one step.
        upscale: Above 1, the task is to restore each frame from every so-manyth grid point.
        unroll: Whether the network predicts the horizon frame by frame, fed its own output.
        change: Whether it predicts what is added to the last frame.
        coordinates: Whether its last input channels are each point's position.
    """

    fields: Fields
    history: int
    horizon: int = 1
    upscale: int = 1
    unroll: bool = False
    change: bool = False
    coordinates: bool = False

    def __post_init__(self) -> None:
        if self.upscale not in UPSCALES:
            raise InputError(f"upscale must be one of {UPSCALES}, not {self.upscale}")
        if any(size % self.upscale for size in self.fields.shape):
            raise InputError(f"upscale {self.upscale} does not divide the grid {self.fields.shape}")
        if self.coordinates and self.fields.particles:
            raise InputError("coordinates are those of a grid, and particles lie on none")
        if self.steps_in_time:
            require_range("history", self.history, 1, 1024)
            require_range("horizon", self.horizon, 1, 1024)
        elif (self.history, self.horizon) != (0, 1):
            what = "super-resolution" if self.upscale > 1 else "a steady problem"
            raise InputError(f"{what} has no history or horizon: leave both out")
        elif self.unroll or self.change:
            option = "unroll" if self.unroll else "change"
            raise InputError(f"{option} applies to time stepping, not to a {self.name} model")
        elif not self.frames_in and not self.fields.static:
            raise InputError("a steady problem needs an input: every variable is a target")

    @property
    def steps_in_time(self) -> bool:
        return not self.fields.steady and self.upscale == 1

    @property
    def name(self) -> str:
        if self.steps_in_time:
            return "time stepping"
        return "super-resolution" if self.upscale > 1 else "steady"

    @property
    def frames_in(self) -> int:
        return 1 if self.upscale > 1 else self.history

    @property
    def frames_out(self) -> int:
        """Of one call of the network."""
        return 1 if self.unroll else self.horizon

    def in_channels(self, order: str) -> int:
        slots = packing.input_slots(self.fields, self.frames_in, order)
        positions = count_position_features(self.fields.boundaries, triples=order == "triples")
        return len(slots) + positions * self.coordinates

    def network_grid(self, architecture: Architecture) -> tuple[int, ...]:
        """The grid of the network's input. One that cannot upscale is given an interpolation."""
        factor = self.upscale if accepted(architecture, {"upscale": None}) else 1
        return tuple(size // factor for size in self.fields.shape)

    def network_arguments(self, architecture: Architecture) -> dict[str, Any]:
        """The arguments that the task decides, as far as the architecture takes them."""
        if not isinstance(architecture, str):
            order = getattr(architecture, "channel_order", "plain")
        elif registry.family(architecture) == "coordinate":
            raise InputError(
                f"{architecture} maps coordinates, not fields: train it on a problem, or as the "
                f"trunk of a deeponet"
            )
        else:
            order = registry.channel_order(architecture)
        decided = {
            "in_channels": self.in_channels(order),
            "out_channels": len(packing.output_slots(self.fields, self.frames_out, order)),
            "boundaries": list(self.fields.boundaries),
            "grid": list(self.network_grid(architecture)),
            "upscale": self.upscale,
            "horizon": self.frames_out,
        }
        return accepted(architecture, decided)

    def __str__(self) -> str:
        names = ", ".join(f"{each.name} ({each.role})" for each in self.fields.variables)
        if self.steps_in_time:
            return f"{self.history} frames to {self.horizon} of {names}"
        return f"{names} to a grid {self.upscale} times finer" if self.upscale > 1 else names
