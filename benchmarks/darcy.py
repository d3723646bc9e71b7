"""A Darcy sample, timed beside scipy's sparse direct solve of the same equations.

python -m benchmarks.darcy [--points 421] [--rounds 5]
"""

import argparse

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu

from benchmarks.timing import hardware, interleave
from datamodules.solvers import Darcy

CPU = torch.device("cpu")


def direct_solve(permeability: np.ndarray) -> np.ndarray:
    """The pressure for f = 1, with SuperLU's options for a symmetric positive definite matrix."""
    points = len(permeability)
    inner = points - 2
    difference = (points - 1) * (sparse.eye(points - 1, inner) - sparse.eye(points - 1, inner, -1))
    identity = sparse.eye(inner)
    between_rows = (permeability[1:, 1:-1] + permeability[:-1, 1:-1]).ravel() / 2
    between_columns = (permeability[1:-1, 1:] + permeability[1:-1, :-1]).ravel() / 2
    gradient = sparse.vstack([sparse.kron(difference, identity), sparse.kron(identity, difference)])
    matrix = gradient.T @ sparse.diags(np.concatenate([between_rows, between_columns])) @ gradient
    factors = splu(
        matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    return np.pad(factors.solve(np.ones(inner**2)).reshape(inner, inner), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=421)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    solver = Darcy(resolution=options.points, solving_resolution=options.points)

    def ours(dtype: torch.dtype) -> np.ndarray:
        return solver.solve([np.random.default_rng(0)], CPU, dtype=dtype)["pressure"][0].numpy()

    def scipys() -> np.ndarray:
        return direct_solve(solver.permeability([np.random.default_rng(0)])[0].double().numpy())

    jobs = {
        "scipy": scipys,
        "float32": lambda: ours(torch.float32),
        "float64": lambda: ours(torch.float64),
    }
    timings, expected = interleave(jobs, rounds=options.rounds, warmup=1), scipys()
    rounding = np.linalg.norm(expected.astype(np.float32) - expected) / np.linalg.norm(expected)
    print(f"{hardware()}; one sample on {options.points}², the random medium included")
    print(f"  scipy: {timings['scipy']}; storing it in float32 changes it by {rounding:.1e}")
    for name in ("float32", "float64"):
        error = np.linalg.norm(jobs[name]() - expected) / np.linalg.norm(expected)
        speed = timings["scipy"].median / timings[name].median
        print(f"  {name}: {timings[name]}, {speed:.1f}x; relative L2 difference {error:.1e}")


if __name__ == "__main__":
    main()
