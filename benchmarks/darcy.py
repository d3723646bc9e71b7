"""Darcy flow by scipy's sparse direct solve of the equations that `Darcy` solves."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu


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
