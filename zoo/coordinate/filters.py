"""The multiplicative filter networks, with sinusoids or with Gabor wavelets."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.coordinate.network import CoordinateNetwork
from zoo.errors import require_range
from zoo.layers.encodings import scales_per_axis


class Sinusoids(nn.Module):
    """f(x) = sin(ωx + ϕ), with ω drawn from U(±bounds), one for each input, and ϕ from U(±π)."""

    def __init__(self, bounds: Sequence[float], width: int) -> None:
        super().__init__()
        omega = torch.empty(width, len(bounds)).uniform_(-1, 1)
        self.omega = nn.Parameter(omega if omega.is_meta else omega * torch.tensor(bounds))
        self.phase = nn.Parameter(torch.empty(width).uniform_(-math.pi, math.pi))

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.omega, self.phase).sin()


class Wavelets(nn.Module):
    """f(x) = sin(ωx + ϕ) exp(−γ‖x − μ‖²/2), from sinusoids whose ω it multiplies by √γ.

    γ is drawn from Gamma(alpha, beta) and μ from U(±1).
    """

    def __init__(self, sinusoids: Sinusoids, alpha: float, beta: float) -> None:
        super().__init__()
        self.sinusoids = sinusoids
        self.mu = nn.Parameter(torch.empty(sinusoids.omega.shape).uniform_(-1, 1))
        self.gamma = nn.Parameter(torch.empty(sinusoids.phase.shape))
        if not self.gamma.is_meta:
            with torch.no_grad():
                self.gamma.copy_(torch.distributions.Gamma(alpha, beta).sample(self.gamma.shape))
                sinusoids.omega.mul_(self.gamma.sqrt()[:, None])

    def forward(self, x: Tensor) -> Tensor:
        # −‖x − μ‖²/2 = μ·x − ‖x‖²/2 − ‖μ‖²/2 is affine in (x, x²).
        weight = self.gamma[:, None] * torch.cat([self.mu, torch.full_like(self.mu, -0.5)], -1)
        bias = -self.gamma * self.mu.square().sum(-1) / 2
        exponent = functional.linear(torch.cat([x, x.square()], -1), weight, bias)
        return self.sinusoids(x) * exponent.exp()


class FourierFilter(CoordinateNetwork):
    """h = f₁(x); h ← σ(Wᵢh + bᵢ) ⊙ fᵢ₊₁(x); a linear output (Fathony et al. 2021).

    There are `depth` filters f = sin(ωx + ϕ). W is drawn from U(±1/√width).

    Args:
        scale: In radians per unit, for all axes or for each: ω is drawn from
            U(±scale / √(axes · depth)). The parameters' scale is 1.
    """

    def __init__(
        self, *, scale: float | Sequence[float] = 16.0, activation: str = "none", **options: Any
    ) -> None:
        super().__init__(activation=activation, **options)
        scales = scales_per_axis("scale", scale, self.axes) + [1.0] * self.appended
        bounds = [own / math.sqrt(self.axes * self.depth) for own in scales]
        self.filters = nn.ModuleList(Sinusoids(bounds, self.width) for _ in range(self.depth))
        self.hidden = nn.ModuleList(
            nn.Linear(self.width, self.width) for _ in range(self.depth - 1)
        )
        self.last = nn.Linear(self.width, self.out_features)

    def forward(self, x: Tensor) -> Tensor:
        x = self.inputs(x)
        first, *others = self.filters
        h = first(x)
        for layer, f in zip(self.hidden, others, strict=True):
            h = self.activation(layer(h)) * f(x)
        return self.last(h)


class GaborFilter(FourierFilter):
    """The filter network with f = sin(ωx + ϕ) exp(−γ‖x − μ‖²/2).

    Args:
        alpha: γ is drawn from Gamma(alpha / depth, beta), so that of a product of all the filters
            follows Gamma(alpha, beta).
        beta: That distribution's rate.
    """

    def __init__(self, *, alpha: float = 6.0, beta: float = 1.0, **options: Any) -> None:
        super().__init__(**options)
        require_range("alpha", alpha, 1e-3, 1e6)
        require_range("beta", beta, 1e-3, 1e6)
        self.filters = nn.ModuleList(
            Wavelets(f, alpha / self.depth, beta) for f in self.filters if isinstance(f, Sinusoids)
        )
