import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from zoo.layers.dense import Dense
from zoo.layers.fourier_series import Axis, FourierSeries, unit_axis
from zoo.layers.interpolation import derivative, resample
from zoo.layers.patches import from_patches, to_patches
from zoo.layers.spectral import ModeMixing

DOUBLE = {"dtype": torch.float64}
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
#: For each axis: its points, its modes, and the zeros after it.
axes = st.lists(
    st.tuples(st.integers(1, 9), st.integers(1, 6), st.integers(0, 3)), min_size=1, max_size=3
)


def line(points, boundary):
    return torch.arange(points, **DOUBLE) / (points - (boundary == "closed"))


@quick
@given(axes, st.booleans())
def test_a_spectral_convolution_equals_the_padded_fft(axes, unitary):
    torch.manual_seed(0)
    grid, modes, periods = zip(*((n, m, n + zeros) for n, m, zeros in axes), strict=True)
    series = FourierSeries(tuple(map(Axis, grid, periods, modes)), unitary)
    mixing, x = ModeMixing(2, 3, modes).double(), torch.randn(2, *grid, 2, **DOUBLE)
    dims, norm = list(range(len(grid), 0, -1)), "ortho" if unitary else "forward"
    spectrum = torch.fft.rfftn(x, periods[::-1], dims, norm)
    found, mixed = series.analyse(x), spectrum.new_zeros(*spectrum.shape[:-1], 3)
    waves = [torch.fft.rfftfreq(periods[0]), *map(torch.fft.fftfreq, periods[1:])]
    for index in torch.ones(spectrum.shape[1:-1]).nonzero().tolist():
        k = [round(n * f[i].item()) for n, f, i in zip(periods, waves, index, strict=True)]
        if all(-m <= number < m for number, m in zip(k, modes, strict=True)):
            ours = (k[0], *(number + m for number, m in zip(k[1:], modes[1:], strict=True)))
            assert_close(torch.complex(*found[:, *ours].unbind(1)), spectrum[:, *index])
            mixed[:, *index] = spectrum[:, *index] @ torch.complex(*mixing.weight[ours].unbind(1))
    expected = torch.fft.irfftn(mixed, periods[::-1], dims, norm)[:, *map(slice, grid)]
    assert_close(series.synthesise(mixing(found)), expected)


@pytest.mark.parametrize(
    ("k", "kept"),
    [((2, 2), True), ((2, -2), True), ((0, 2), True), ((3, 0), False), ((1, 8), False)],
)
def test_the_low_modes_of_both_signs_are_kept_and_no_others(k, kept):
    y, x = torch.meshgrid(line(15, "periodic"), line(16, "periodic"), indexing="ij")
    wave = torch.cos(2 * math.pi * (k[0] * y + k[1] * x) + 0.3)[None, ..., None]
    series = FourierSeries((Axis(15, 15, 3), Axis(16, 16, 3)))
    assert_close(series.synthesise(series.analyse(wave)), wave * kept)


def test_a_spectrum_that_is_not_hermitian_gives_the_real_part_of_its_series():
    spectrum = torch.randn(1, 1, 4, 2, 1, **DOUBLE)
    waves = torch.exp(2j * math.pi * torch.outer(line(7, "periodic"), torch.arange(-2, 2)))
    expected = (waves @ torch.complex(*spectrum[0, 0].unbind(1))).real
    found = FourierSeries((Axis(3, 3, 1), Axis(7, 7, 2))).synthesise(spectrum)
    assert_close(found, expected.expand(1, 3, 7, 1))


def test_coefficients_on_a_closed_axis_converge_to_the_integrals_at_second_order():
    rate = 1 - 2j * math.pi * torch.arange(4, **DOUBLE) / 1.125
    exact, errors = (rate.exp() - 1) / rate / 1.125, []
    for points in 85, 169:
        series = FourierSeries((unit_axis(points, "closed", 4, 0.125),))
        found = series.analyse(line(points, "closed").exp()[None, :, None])[0, ..., 0]
        errors.append((torch.view_as_complex(found) - exact).norm().item())
    assert errors[0] < 1e-3
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.02)


def test_matrices_first_needed_in_inference_mode_serve_a_training_step():
    series, x = FourierSeries((Axis(23, 23.5, 2),)), torch.randn(1, 23, 2, requires_grad=True)

    def run():
        return derivative(series.synthesise(series.analyse(x)), 1, "closed", 1)

    with torch.inference_mode():
        run()
    run().square().sum().backward()
    assert x.grad.abs().sum() > 0


@pytest.mark.parametrize("points", [15, 16])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_periodic_derivatives_are_exact(points, order):
    phase = 6 * math.pi * line(points, "periodic") + 1
    expected = (6 * math.pi) ** order * torch.sin(phase + order * math.pi / 2)
    assert_close(derivative(phase.sin(), 0, "periodic", order), expected)


@pytest.mark.parametrize("order", [1, 2])
def test_closed_derivatives_converge_at_their_stated_order_up_to_the_ends(order):
    errors = []
    for points in 65, 129:
        u = torch.exp(2 * line(points, "closed"))[:, None].expand(3, -1, 2)
        errors.append((derivative(u, 1, "closed", order) - 2**order * u).abs().max().item())
    assert math.log2(errors[0] / errors[1]) == pytest.approx(4 - order, abs=0.15)


@pytest.mark.parametrize("points", [2, 3, 4, 7])
def test_closed_derivatives_of_a_polynomial_are_exact_on_few_points(points):
    x, power = line(points, "closed"), min(3, points - 1)
    assert_close(derivative(x**power, 0, "closed", 1), power * x ** (power - 1))


def test_resampling_follows_the_boundary():
    x = torch.tensor([0.0, 4.0, 2.0])
    assert resample(x, 0, "closed", 5).tolist() == [0, 2, 4, 3, 2]
    assert resample(x, 0, "periodic", 6).tolist() == pytest.approx([0, 2, 4, 3, 2, 1])
    assert resample(x, 0, "closed", 1).tolist() == pytest.approx([2])


@quick
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 3)), min_size=1, max_size=3))
def test_patches_hold_their_own_points(sizes):
    patch, x = [size for _, size in sizes], torch.randn(2, *(n * size for n, size in sizes), 2)
    patches, last = to_patches(x, patch), x[:, *(slice(-size, None) for size in patch)]
    assert torch.equal(patches[:, *[-1] * len(patch)], last.flatten(1))
    assert torch.equal(from_patches(patches, patch), x)


def test_dense_is_linear_also_where_it_convolves():
    layer, x = Dense(8, 16), torch.randn(2, 50, 51, 8)
    assert_close(layer(x), x @ layer.weight.T + layer.bias)
