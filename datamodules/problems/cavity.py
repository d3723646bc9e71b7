"""The lid-driven cavity: steady incompressible flow in a square whose top wall slides."""

import functools

import numpy as np
import torch
from scipy import sparse
from scipy.interpolate import RectBivariateSpline
from scipy.sparse.linalg import spsolve
from torch import Tensor

from datamodules.problems.conditions import Condition, Dirichlet
from datamodules.problems.domain import Domain
from datamodules.problems.problem import Problem, grid, spaced
from datamodules.problems.values import Coordinates, Values
from zoo.errors import InputError, require_range
from zoo.solution import Solution

# Ghia, Ghia and Shin (1982), tables I and II at Re 100, by the index of their 129 grid lines:
# u along x = 1/2 and v along y = 1/2.
GHIA_U = {
    7: -0.03717, 8: -0.04192, 9: -0.04775, 13: -0.06434, 22: -0.10150, 36: -0.15662,
    58: -0.21090, 64: -0.20581, 79: -0.13641, 94: 0.00332, 109: 0.23151, 122: 0.68717,
    123: 0.73722, 124: 0.78871, 125: 0.84123,
}  # fmt: skip
GHIA_V = {
    8: 0.09233, 9: 0.10091, 10: 0.10890, 12: 0.12317, 20: 0.16077, 29: 0.17507,
    30: 0.17527, 64: 0.05454, 103: -0.24533, 110: -0.22445, 116: -0.16914, 121: -0.10313,
    122: -0.08864, 123: -0.07391, 124: -0.05906,
}  # fmt: skip
CORNER = 0.05
"""The distance from the lid's ends within which the residuals fade."""


class Cavity(Problem):
    """(u·∇)u + ∇p = Δu / Re and ∇·u = 0 on [0, 1]², with u = (1, 0) on top and 0 on the rest.

    The velocity jumps at the lid's ends, where the residuals of a smooth function cannot be
    small, so those of the momentum and of the lid's speed fade towards these two points. Those
    that keep the mass do not. The pressure is found up to a constant.

    Args:
        reynolds: Re.
        cells: Along a side of the grid of the finite-difference reference.
    """

    domain = Domain(x=(0, 1), y=(0, 1))
    outputs = ("u", "v", "p")

    def __init__(self, *, reynolds: float = 100.0, cells: int = 128) -> None:
        require_range("reynolds", reynolds, 1, 400)
        require_range("cells", cells, 16, 1024)
        self.reynolds, self.cells = reynolds, int(cells)
        self.weights = {"pde": 0.1}

    def residual(self, at: Values) -> dict[str, Tensor]:
        friction = {name: at.laplacian(name, "x", "y") / self.reynolds for name in "uv"}
        fade = _fade(at)
        return {
            "momentum_x": fade * (at.u * at.u_x + at.v * at.u_y + at.p_x - friction["u"]),
            "momentum_y": fade * (at.u * at.v_x + at.v * at.v_y + at.p_y - friction["v"]),
            "continuity": at.u_x + at.v_y,
        }

    def conditions(self) -> dict[str, Condition]:
        return {
            "lid": Condition(lambda at: {"u": _fade(at) * (at.u - 1), "v": at.v}, "y_high"),
            "walls": Dirichlet("x_low", "x_high", "y_low", u=0, v=0),
        }

    def reference(self, at: Coordinates) -> dict[str, Tensor]:
        lines = np.linspace(0, 1, self.cells + 1)
        return {
            name: torch.from_numpy(RectBivariateSpline(lines, lines, values).ev(at.x, at.y))
            for name, values in zip("uv", solve_cavity(self.reynolds, self.cells), strict=True)
        }

    def figures(self, solution: Solution) -> dict[str, float]:
        """The largest difference from Ghia's centre-line velocities."""
        if self.reynolds != 100:
            return {}
        points, known = centre_lines()
        u, v, _ = solution.evaluate(points).unbind(1)
        found = torch.cat([u[: len(GHIA_U)], v[len(GHIA_U) :]])
        return {"centre_line_error": (found - known).abs().max().item()}

    def test_points(self) -> Tensor:
        """The centres of 64 × 64 cells, which leaves out the two singular points."""
        return grid(dict.fromkeys("xy", spaced((0, 1), 129)[1::2]))


def centre_lines() -> tuple[Tensor, Tensor]:
    """Ghia's points, and u at the first of them and v at the others."""
    points = [(64, line) for line in GHIA_U] + [(line, 64) for line in GHIA_V]
    values = [*GHIA_U.values(), *GHIA_V.values()]
    return torch.tensor(points).double() / 128, torch.tensor(values, dtype=torch.float64)


def _fade(at: Coordinates) -> Tensor:
    squared = torch.minimum(at.x, 1 - at.x).square() + (1 - at.y).square()
    return squared / (squared + CORNER**2)


@functools.lru_cache(maxsize=4)
def solve_cavity(reynolds: float, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """u and v on the nodes (x, y), by Newton's method on second-order differences.

    The unknown is the stream function ψ inside: u = ψ_y, v = −ψₓ, and ω = −Δψ obeys
    u ωₓ + v ω_y = Δω / Re. At a wall, ω follows from a mirror node that gives the wall's speed.
    """
    shape = (cells - 1, cells + 1)
    inner = sparse.eye_array(*shape, k=1)
    first = sparse.diags_array([-0.5, 0.5], offsets=[0, 2], shape=shape) * cells
    second = sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=shape) * cells**2
    d_x, d_y = sparse.kron(first, inner).tocsr(), sparse.kron(inner, first).tocsr()
    diffusion = (sparse.kron(second, inner) + sparse.kron(inner, second)) / reynolds
    padded = sparse.kron(inner, inner).T
    mirrored = sparse.diags_array(np.r_[2.0, np.ones(cells - 1), 2.0]) @ second.T
    curl = -(sparse.kron(mirrored, inner.T) + sparse.kron(inner.T, mirrored)).tocsr()
    to_u, to_v = d_y @ padded, -d_x @ padded
    lid = np.zeros((cells + 1, cells + 1))
    lid[1:-1, -1] = 1

    psi = np.zeros((cells - 1) ** 2)
    for _ in range(30):
        omega = curl @ psi - 2 * cells * lid.ravel()
        u, v, omega_x, omega_y = map(
            sparse.diags_array, (to_u @ psi, to_v @ psi, d_x @ omega, d_y @ omega)
        )
        transport = u @ d_x + v @ d_y - diffusion
        jacobian = transport @ curl + omega_x @ to_u + omega_y @ to_v
        change = spsolve(jacobian.tocsc(), transport @ omega, permc_spec="MMD_AT_PLUS_A")
        psi -= change
        if np.abs(change).max() < 1e-6:
            u, v = ((padded @ (to @ psi)).reshape(lid.shape) for to in (to_u, to_v))
            return u + lid, v
    raise InputError(f"the reference does not converge at Re {reynolds} on {cells} cells")
