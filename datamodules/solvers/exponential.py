"""Fourth-order exponential time stepping (Cox and Matthews' ETDRK4) for ∂x/∂t = Lx + N(x)."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import expm
from torch import Tensor


class ExponentialRungeKutta:
    """Steps that are exact in L, so that only N limits their length.

    The state has shape (variable, *, *, *, mode). L couples the variables of each mode, and has
    shape (mode, variable, variable). `tensor` gives an array the state's precision and device.
    """

    def __init__(
        self,
        *,
        linear: np.ndarray,
        nonlinear: Callable[[Tensor], Tensor],
        time_step: float,
        tensor: Callable[[np.ndarray], Tensor],
    ) -> None:
        def columns(matrices: np.ndarray) -> tuple[Tensor, ...]:
            return tensor(matrices.T[:, :, None, None, None, :]).unbind()

        half, half_phi, _, _ = _phi_functions(linear * time_step / 2)
        whole, phi1, phi2, phi3 = _phi_functions(linear * time_step)
        self._nonlinear = nonlinear
        self._half, self._whole = columns(half), columns(whole)
        self._stage = columns(time_step / 2 * half_phi)
        self._first = columns(time_step * (phi1 - 3 * phi2 + 4 * phi3))
        self._middle = columns(time_step * (2 * phi2 - 4 * phi3))
        self._last = columns(time_step * (4 * phi3 - phi2))

    def __call__(self, state: Tensor) -> Tensor:
        """The state one step later."""
        drifted = _combine((self._half, state))
        first = self._nonlinear(state)
        midpoint = drifted + _combine((self._stage, first))
        second = self._nonlinear(midpoint)
        third = self._nonlinear(drifted + _combine((self._stage, second)))
        last = self._nonlinear(_combine((self._half, midpoint), (self._stage, 2 * third - first)))
        return _combine(
            (self._whole, state),
            (self._first, first),
            (self._middle, second + third),
            (self._last, last),
        )


def _phi_functions(matrices: np.ndarray) -> list[np.ndarray]:
    """φ₀ to φ₃ of each matrix, φₖ(A) = Σⱼ Aʲ/(j + k)!, from one exponential of a larger matrix."""
    matrices, places = np.unique(matrices, axis=0, return_inverse=True)
    modes, size, _ = matrices.shape
    augmented = np.tile(np.eye(4 * size, k=size), (modes, 1, 1))
    augmented[:, :size, :size] = matrices
    return np.split(expm(augmented)[places.ravel(), :size], 4, axis=-1)


def _combine(*terms: tuple[tuple[Tensor, ...], Tensor]) -> Tensor:
    """The sum of matrix × state over the terms, each matrix given by its columns."""
    first, *rest = (pair for columns, state in terms for pair in zip(columns, state, strict=True))
    total = first[0] * first[1]
    for column, variable in rest:
        total.addcmul_(column, variable)
    return total
