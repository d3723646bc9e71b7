import inspect
import itertools
import math

import numpy as np
import pytest
import torch

from zoo.budget import count_parameters, match_width
from zoo.errors import InputError
from zoo.layers.encodings import FourierEncoding
from zoo.registry import builder, create, list_models

NAMES = list_models("coordinate")
SMALL = {"in_features": 3, "out_features": 2, "width": 6, "depth": 3, "parameter_features": 1}


def build(name, **options):
    torch.manual_seed(0)
    return create(name, **SMALL | options)


class Formulas:
    """Each network at one point (x, y, parameter), in numpy, from its state dict."""

    def __init__(self, network):
        self.state = {key: value.numpy() for key, value in network.state_dict().items()}

    def affine(self, layer, h):
        return self.state[f"{layer}.weight"] @ h + self.state[f"{layer}.bias"]

    def phi(self, encoding, x):
        phase = 2 * np.pi * self.state[f"{encoding}.frequencies"] @ x
        return np.r_[np.sin(phase), np.cos(phase)]

    def joined(self, features, x):
        encoded = "parameter_encoding.frequencies" in self.state
        return np.r_[features, self.phi("parameter_encoding", x[2:]) if encoded else x[2:]]

    def hidden(self, h, activation=np.tanh):
        for i in range(3):
            h = activation(self.affine(f"hidden.{i}", h))
        return h

    def encoded(self, x):
        return self.joined(self.phi("encoding", x[:2]), x)

    def mlp(self, x):
        return self.hidden(self.joined(x[:2], x))

    def fourier(self, x):
        return self.hidden(self.encoded(x))

    def modified_fourier(self, x):
        u, v, h = (np.tanh(self.affine(layer, self.encoded(x))) for layer in ("u", "v", "first"))
        for i in range(2):
            z = np.tanh(self.affine(f"hidden.{i}", h))
            h = (1 - z) * u + z * v
        return h

    def highway_fourier(self, x):
        h = self.encoded(x)
        t, p = 1 / (1 + np.exp(-self.affine("gate", h))), self.affine("projection", x)
        for i in range(3):
            h = np.tanh(self.affine(f"hidden.{i}", h)) * t + p * (1 - t)
        return h

    def multiscale_fourier(self, x):
        phis = [self.joined(self.phi(f"encodings.{m}", x[:2]), x) for m in range(2)]
        return np.concatenate([self.hidden(phi) for phi in phis])

    def spatiotemporal_fourier(self, x):
        def factor(axis, m):
            return self.hidden(self.joined(self.phi(f"encodings.{axis}.{m}", x[[axis]]), x))

        return np.concatenate([factor(0, i) * factor(1, j) for i in range(2) for j in range(3)])

    def siren(self, x):
        return self.hidden(self.joined(self.state["omega"] * x[:2], x), np.sin)

    def dgm(self, x):
        x = self.joined(x[:2], x)
        s = np.tanh(self.affine("first", x))
        for i in range(2):
            z, g, r = (np.tanh(self.affine(f"hidden.{i}.{gate}", np.r_[x, s])) for gate in "zgr")
            h = np.tanh(self.affine(f"hidden.{i}.h", np.r_[x, s * r]))
            s = (1 - g) * h + z * s
        return s

    def sinusoids(self, path, x):
        return np.sin(self.state[f"{path}.omega"] @ x + self.state[f"{path}.phase"])

    def wavelets(self, path, x):
        distance = np.square(x - self.state[f"{path}.mu"]).sum(1)
        window = np.exp(-self.state[f"{path}.gamma"] * distance / 2)
        return self.sinusoids(f"{path}.sinusoids", x) * window

    def filtered(self, f, x):
        x = self.joined(x[:2], x)
        h = f("filters.0", x)
        for i in range(2):
            h = self.affine(f"hidden.{i}", h) * f(f"filters.{i + 1}", x)
        return h

    def fourier_filter(self, x):
        return self.filtered(self.sinusoids, x)

    def gabor_filter(self, x):
        return self.filtered(self.wavelets, x)


@pytest.mark.parametrize("encode", [True, False])
@pytest.mark.parametrize("name", NAMES)
def test_formula_and_gradients(name, encode):
    options = {"scales": [[1, 2], [1, 2, 3]]} if name == "spatiotemporal-fourier" else {}
    network = build(name, encode_parameters=encode, **options).double()
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    x = 2 * torch.rand(2, 3, 3, dtype=torch.float64) - 1
    formulas, y = Formulas(network), network(x)
    features = getattr(formulas, name.replace("-", "_"))
    expected = [[formulas.affine("last", features(point)) for point in row] for row in x.numpy()]
    np.testing.assert_allclose(y.detach(), expected, rtol=0, atol=1e-12)
    y.square().sum().backward()
    assert all(parameter.grad.any() for parameter in network.parameters())


OTHER = {
    "width": 8,
    "depth": 2,
    "activation": "silu",
    "parameter_features": 0,
    "encode_parameters": False,
    "parameter_modes": 3,
    "parameter_scale": 2,
    "frequencies": "grid",
    "modes": 5,
    "scale": [1, 3],
    "omega": [30, 3],
    "alpha": 1,
    "beta": 3,
}


@pytest.mark.parametrize("name", NAMES)
def test_every_option_changes_the_output(name):
    other = OTHER | {"scales": [[1], [4]] if name == "spatiotemporal-fourier" else [1, 4]}
    x = torch.linspace(-1, 1, 12).view(4, 3)
    usual = build(name)(x)
    options = set(inspect.signature(builder(name)).parameters) - {"in_features", "out_features"}
    for option in options - {"trainable"}:
        assert not torch.allclose(build(name, **{option: other[option]})(x), usual), option
    if "trainable" in options:
        fixed = build(name, trainable=False)
        assert torch.equal(fixed(x), usual)
        assert not any(p.requires_grad for key, p in fixed.named_parameters() if "encoding" in key)
        assert fixed.state_dict().keys() == build(name).state_dict().keys()


@pytest.mark.parametrize("name", NAMES)
def test_widths_can_match_a_budget(name):
    def sized(width):
        return create(name, in_features=2, out_features=1, width=width)

    width = match_width(sized, count_parameters, 10_000)
    assert count_parameters(sized(width)) == pytest.approx(10_000, rel=0.05)


def assert_uniform(values, bound):
    assert 0.97 * bound < values.abs().max() <= bound
    assert values.std().item() == pytest.approx(bound / math.sqrt(3), rel=0.08)


def wide(name, **options):
    return build(name, in_features=2, parameter_features=0, width=512, **options)


@pytest.mark.parametrize("name", [n for n in NAMES if n != "siren" and "filter" not in n])
def test_glorot_initialisation(name):
    layers = [layer for layer in wide(name).modules() if isinstance(layer, torch.nn.Linear)]
    for layer in layers:
        expected = math.sqrt(2 / sum(layer.weight.shape))
        assert layer.weight.std().item() == pytest.approx(expected, rel=0.08)
        assert not layer.bias.any()


def test_siren_initialisation():
    network = wide("siren")
    assert network.omega.tolist() == [30, 30]
    assert_uniform(network.hidden[0].weight, 1 / 2)
    assert_uniform(network.hidden[0].bias, math.pi)
    for layer in [*network.hidden[1:], network.last]:
        assert_uniform(layer.weight, math.sqrt(6 / 512))


def test_filter_initialisation():
    options = {"depth": 2, "scale": [8, 20]}
    plain, gabor = wide("fourier-filter", **options), wide("gabor-filter", beta=2, **options)
    assert_uniform(plain.hidden[0].weight, 1 / math.sqrt(512))
    for sinusoids, wavelets in zip(plain.filters, gabor.filters, strict=True):
        assert_uniform(sinusoids.phase, math.pi)
        assert_uniform(wavelets.mu, 1)
        assert wavelets.gamma.mean().item() == pytest.approx(3 / 2, rel=0.1)
        assert wavelets.gamma.var().item() == pytest.approx(3 / 4, rel=0.3)
        for omega in sinusoids.omega, wavelets.sinusoids.omega / wavelets.gamma.sqrt()[:, None]:
            assert_uniform(omega[:, 0], 8 / 2)
            assert_uniform(omega[:, 1], 20 / 2)


def test_gaussian_frequencies_have_their_scales():
    def spreads(encodings):
        return [s for encoding in encodings for s in encoding.frequencies.std(0).tolist()]

    options = {"modes": 1000, "scale": [1, 3]}
    multiscale = build("multiscale-fourier", scales=[1, 10], **options)
    assert spreads(multiscale.encodings) == pytest.approx([1, 3, 10, 30], rel=0.08)
    separate = build("spatiotemporal-fourier", scales=[[200], [1, 10]], **options)
    assert spreads(itertools.chain(*separate.encodings)) == pytest.approx([200, 3, 30], rel=0.08)


def test_axis_and_grid_frequencies():
    axis = FourierEncoding([2, 4], "axis", 2).frequencies.tolist()
    assert axis == [[1, 0], [2, 0], [0, 2], [0, 4]]
    grid = FourierEncoding([2, 4, 2], "grid", 2).frequencies
    lattice = itertools.product(range(-2, 3), range(-4, 5, 2), range(-2, 3))
    assert sorted([*grid.tolist(), *(-grid).tolist(), [0, 0, 0]]) == list(map(list, lattice))


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("mlp", {"width": math.nan}, "width"),
        ("mlp", {"width": 1e9}, "width"),
        ("mlp", {"depth": 10**6}, "depth"),
        ("mlp", {"activation": "tahn"}, "did you mean 'tanh'"),
        ("mlp", {"parameter_features": 3}, "parameter_features"),
        ("fourier", {"scale": [1, 2, 3]}, "list of 2"),
        ("fourier", {"scale": 0}, "scale"),
        ("fourier", {"modes": 0}, "modes"),
        ("fourier", {"in_features": 30, "frequencies": "grid"}, "more than"),
        ("modified-fourier", {"depth": 1}, "depth"),
        ("multiscale-fourier", {"scales": []}, "number of scales"),
        ("spatiotemporal-fourier", {"scales": [[1]]}, "each of 2 axes"),
        ("spatiotemporal-fourier", {"scales": [[1], []]}, "combinations"),
        ("siren", {"omega": math.inf}, "omega"),
        ("gabor-filter", {"beta": 0}, "beta"),
    ],
)
def test_mistakes(name, options, cause):
    with pytest.raises(InputError, match=cause):
        build(name, **options)


@pytest.mark.parametrize("name", NAMES)
def test_wrong_number_of_features(name):
    with pytest.raises(InputError, match=r"3 features\), not \(5, 4\)"):
        build(name)(torch.zeros(5, 4))
