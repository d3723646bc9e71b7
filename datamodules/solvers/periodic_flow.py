"""Incompressible flow on the periodic unit square, as Fourier series of the vorticity."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from datamodules.solvers.exponential import ExponentialRungeKutta

COURANT = 2.0
"""Radians that the shortest wave may be carried in one step. Runge–Kutta is stable up to 2.8."""


class PeriodicFlow:
    """∂ω/∂t + u·∇ω = ν∇²ω − αω + f, with u = (∂ψ/∂y, −∂ψ/∂x) and −∇²ψ = ω.

    A state holds the coefficients of ω, as `rfft2` orders them, on a grid of `points` × `points`.
    Waves with a third of that many periods or more are zero, so no product aliases. `forcing` is
    f on that grid, ν is `viscosity` and α is `drag`.
    """

    def __init__(
        self,
        points: int,
        *,
        viscosity: float,
        drag: float = 0.0,
        forcing: np.ndarray | None = None,
        dtype: torch.dtype = torch.float32,
        device: torch.device | str = "cpu",
    ) -> None:
        self.points, self.periods = points, (points - 1) // 3
        self.dtype, self.device = dtype, device
        y, x = np.meshgrid(
            np.fft.fftfreq(points, 1 / points), np.arange(points // 2 + 1.0), indexing="ij"
        )
        kept = np.maximum(abs(y), x).round() <= self.periods
        y, x = 2 * np.pi * y * kept, 2 * np.pi * x * kept
        squared = y**2 + x**2
        self.linear = -viscosity * squared - drag
        """Viscosity and drag: each wave's rate of growth."""
        self._linear = self._tensor(self.linear)
        self._velocity = self._tensor(1j * np.stack([y, -x]) / np.maximum(squared, 1))[:, None]
        self._shear, self._strain = self._tensor(x**2 - y**2), self._tensor(x * y)
        forcing = np.zeros((points, points)) if forcing is None else forcing
        self._forcing = self._tensor(np.fft.rfft2(forcing, norm="forward") * kept)
        self._stepper = lru_cache(maxsize=32)(self._build_stepper)

    def state(self, vorticity: Tensor) -> Tensor:
        """The state nearest to values (batch, y, x) on a grid of any size."""
        periods = min(self.periods, (min(vorticity.shape[1:]) - 1) // 2)
        coefficients = torch.fft.rfft2(vorticity, norm="forward")
        return _resized(coefficients, (self.points, self.points), periods)

    def observe(self, state: Tensor, shape: tuple[int, ...]) -> Tensor:
        """The vorticity on a grid, without the waves that are too short for it."""
        periods = min(self.periods, (min(shape) - 1) // 2)
        return torch.fft.irfft2(_resized(state, shape, periods), shape, norm="forward")

    def velocity(self, state: Tensor, shape: tuple[int, ...] | None = None) -> Tensor:
        """u and v, (2, batch, y, x), on the solver's grid or on one of another shape."""
        if shape is not None:
            return torch.stack([self.observe(part, shape) for part in self._velocity * state])
        return torch.fft.irfft2(self._velocity * state, (self.points,) * 2, norm="forward")

    def nonlinear(self, state: Tensor) -> Tensor:
        """f − u·∇ω.

        u·∇ω = (∂ₓ² − ∂ᵧ²)(uv) + ∂ₓ∂ᵧ(v² − u²), which takes four transforms instead of five.
        """
        u, v = self.velocity(state)
        shear, strain = torch.fft.rfft2(torch.stack([u * v, (v - u) * (v + u)]), norm="forward")
        return torch.addcmul(self._forcing, self._shear, shear).addcmul_(self._strain, strain)

    def tendency(self, state: Tensor) -> Tensor:
        """∂state/∂t."""
        return self.nonlinear(state) + self._linear * state

    def step(self, state: Tensor, duration: float, *, steps: int) -> Tensor:
        """The state after `duration`, in so many equal steps."""
        step, flat = self._stepper(duration / steps), _flat(state)
        for _ in range(steps):
            flat = step(flat)
        return flat.view(state.shape)

    def advance(self, state: Tensor, duration: float, *, courant: float = COURANT) -> Tensor:
        """The state after `duration`. Each sample takes the steps that its own speed calls for."""
        push = float(self.velocity(self._forcing).abs().sum(0).max())
        spans = math.ceil(duration * max(1, push) - 1e-9)
        for _ in range(spans):
            span = duration / spans
            speeds = self.velocity(state).detach().abs().sum(0).amax((1, 2)) + push * span
            needed = speeds.nan_to_num(0, 0) * span * 2 * math.pi * self.periods / courant
            # Few distinct counts keep samples together and the steppers few.
            counts = (1.25 ** (needed.clamp(min=1).log() / math.log(1.25)).ceil()).ceil().int()
            later = torch.empty_like(state)
            for steps in counts.unique().tolist():
                later[counts == steps] = self.step(state[counts == steps], span, steps=steps)
            state = later
        return state

    def _build_stepper(self, time_step: float) -> ExponentialRungeKutta:
        return ExponentialRungeKutta(
            linear=self.linear.reshape(-1, 1, 1),
            nonlinear=lambda flat: _flat(self.nonlinear(flat.view(-1, *self.linear.shape))),
            time_step=time_step,
            tensor=self._tensor,
        )

    @torch.inference_mode(False)
    def _tensor(self, values: np.ndarray) -> Tensor:
        values = np.ascontiguousarray(values)
        return torch.tensor(values, dtype=self.dtype.to_complex(), device=self.device)


def _flat(state: Tensor) -> Tensor:
    """A state in the layout of `ExponentialRungeKutta`."""
    return state.reshape(1, 1, 1, len(state), -1)


def _resized(coefficients: Tensor, shape: tuple[int, ...], periods: int) -> Tensor:
    """The waves of up to so many periods, in the spectrum of a grid of another shape."""
    resized = coefficients.new_zeros(len(coefficients), shape[0], shape[1] // 2 + 1)
    for rows in (slice(periods + 1), slice(-periods, None)):
        resized[:, rows, : periods + 1] = coefficients[:, rows, : periods + 1]
    return resized
