import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import zoo
from datamodules.collocation import TRAIN, Collocation
from datamodules.problems import Domain, Problem
from lit_modules.physics.balancing import balanced
from lit_modules.physics.gauss_newton import GaussNewton
from lit_modules.physics.objective import Objective


class Fit:
    def __init__(self, function, start):
        self.function, self.x = function, torch.nn.Parameter(start.double())

    def residuals(self):
        rows = self.function(self.x)
        return rows, rows.square().sum()

    def jacobian(self):
        return torch.func.jacrev(self.function)(self.x.detach())


class KdV(Problem):
    domain = Domain(x=(0, 1), t=(0, 2))

    def residual(self, at):
        return at.u_t + at.u * at.u_x + at.u_xxx


class Unusual(torch.nn.Sequential):
    """Jets have no rule for it."""

    def __init__(self, in_features, out_features, width, depth):
        super().__init__(torch.nn.Linear(in_features, width), torch.nn.Linear(width, out_features))

    def forward(self, x):
        return self[1](self[0](x).sinc().cumprod(-1))


def objective(problem, architecture="mlp", **arguments):
    torch.manual_seed(0)
    data = Collocation(problem, points=3, condition_points=2, **arguments)
    model = data.solution(architecture, width=4, depth=2).double()
    terms = data.terms(model)
    weights = torch.arange(sum(map(len, terms.values()))).double() + 0.5
    return Objective(model, data.groups, terms, data.draw(TRAIN, 0), weights)


@given(rows=st.integers(1, 9), columns=st.integers(2, 9), fraction=st.sampled_from([1, 0.25]))
def test_a_linear_step_is_ridge_regression_whichever_side_is_smaller(rows, columns, fraction):
    torch.manual_seed(rows + 10 * columns)
    matrix, target = torch.randn(rows, columns).double(), torch.randn(rows).double()
    fit = Fit(lambda x: matrix @ x - target, torch.zeros(columns))
    GaussNewton([fit.x], damping=0.3, floor=0, lr=fraction).step(fit)
    ridge = 0.3 * matrix.square().sum() / columns * torch.eye(columns).double()
    expected = torch.linalg.solve(matrix.T @ matrix + ridge, matrix.T @ target)
    torch.testing.assert_close(fit.x.data, fraction * expected)


def test_the_loss_never_rises_and_acceleration_shortens_a_curved_valley():
    def steps(**options):
        fit = Fit(
            lambda x: torch.stack([1000 * (x[1] - x[0] ** 2), 1 - x[0]]), torch.tensor([-1.2, 1])
        )
        optimiser, losses = GaussNewton([fit.x], **options), [torch.inf]
        while losses[-1] > 1e-20 and len(losses) < 1000:
            losses.append(optimiser.step(fit).item())
        assert losses == sorted(losses, reverse=True)
        assert fit.x.tolist() == pytest.approx([1, 1])
        return len(losses)

    assert 2 * steps() < steps(geodesic=False)


@pytest.mark.parametrize(
    ("problem", "architecture", "arguments"),
    [
        *(("helmholtz", name, {}) for name in zoo.list_models("coordinate")),
        ("helmholtz", Unusual, {}),
        (KdV(), "mlp", {}),
        ("cavity", "mlp", {}),
        ("heat-sink", "fourier", {}),
        ("burgers", "mlp", {"settings": {"guess": 0.1}, "observations": 3}),
    ],
)
def test_the_jacobian_agrees_with_finite_differences_and_the_gradient(
    problem, architecture, arguments
):
    fit = objective(problem, architecture, **arguments)
    parameters = list(fit.parameters.values())
    jacobian, (rows, loss) = fit.jacobian(), fit.residuals()
    torch.testing.assert_close(fit.backward(), rows.square().sum())
    torch.testing.assert_close(loss, rows.square().sum())
    torch.testing.assert_close(torch.cat([p.grad.ravel() for p in parameters]), 2 * rows @ jacobian)
    start = torch.nn.utils.parameters_to_vector(parameters).detach()
    direction, moved = torch.randn_like(start), []
    for step in (1e-6, -1e-6):
        torch.nn.utils.vector_to_parameters(start + step * direction, parameters)
        moved.append(fit.residuals()[0])
    change = (moved[0] - moved[1]) / 2e-6
    assert (jacobian @ direction - change).norm() < 1e-6 * change.norm()


@pytest.mark.parametrize("method", ["gradients", "kernel"])
def test_balancing_evens_out_the_terms(method):
    fit = objective("wave")
    before, weights = fit.weights, balanced(fit, method, first=True)
    torch.testing.assert_close(balanced(fit, method, first=False), before**0.9 * weights**0.1)
    assert weights.prod() == pytest.approx(before.prod())
    fit.weights = weights
    pairs = zip(fit.residuals()[0].split(fit.sizes), fit.jacobian().split(fit.sizes), strict=True)
    sizes = [
        (rows @ block if method == "gradients" else block).norm().item() for rows, block in pairs
    ]
    assert sizes == pytest.approx([sizes[0]] * 4)
