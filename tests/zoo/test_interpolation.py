import numpy as np
import pytest
import scipy.signal
import torch
from hypothesis import given
from hypothesis import strategies as st

from zoo.interpolation import coarsen, refine

AXES = st.lists(
    st.tuples(st.integers(1, 6), st.sampled_from(["closed", "periodic"])), min_size=1, max_size=3
)


@given(AXES, st.sampled_from([1, 2, 4]), st.sampled_from(["bicubic", "spectral"]))
def test_the_coarse_points_and_constants_are_kept(axes, factor, method):
    sizes, boundaries = zip(*axes, strict=True)
    values = torch.randn(2, *sizes, dtype=torch.float64, generator=torch.manual_seed(0))
    fine = refine(values, factor, boundaries, method)
    torch.testing.assert_close(coarsen(fine, factor, len(axes)), values)
    torch.testing.assert_close(refine(values + 3, factor, boundaries, method), fine + 3)


@pytest.mark.parametrize("size", [7, 8])
def test_spectral_is_scipys_fourier_resampling(size):
    values = np.random.default_rng(0).normal(size=size)
    found = refine(torch.from_numpy(values), 4, ["periodic"], "spectral")
    np.testing.assert_allclose(found, scipy.signal.resample(values, 4 * size), atol=1e-12)


def test_cubic_is_exact_for_a_quadratic_away_from_the_ends():
    x = torch.arange(32, dtype=torch.float64)
    truth = (x[:, None] - 3) ** 2 * (x - 11)
    found = refine(coarsen(truth, 4, 2), 4, ["closed", "closed"])
    torch.testing.assert_close(found[4:-7, 4:-7], truth[4:-7, 4:-7])
