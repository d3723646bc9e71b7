import pytest
import torch

from datamodules.collocation import TRAIN, Collocation
from datamodules.problems import Dirichlet, Domain, Initial, Neumann, Periodic, Problem, ball
from zoo import InputError
from zoo.solution import Solution


class Cubic(torch.nn.Module):
    """u = x²y + t·y, on inputs that need no scaling."""

    def __init__(self):
        super().__init__()
        self.one = torch.nn.Parameter(torch.ones((), dtype=torch.float64))

    def forward(self, points):
        x, y, t = points[..., :1], points[..., 1:2], points[..., 2:]
        return self.one * (x * x * y + t * y)


def terms_of(condition=None, residual=None):
    class Stated(Problem):
        domain = Domain(x=(-1, 1), y=(-1, 1), t=(-1, 1), holes={"pipe": ball(0.5, x=0, y=0)})

        def conditions(self):
            return {"c": condition} if condition else {}

    if residual:
        Stated.residual = staticmethod(residual)
    data = Collocation(Stated(), points=9, condition_points=9)
    model = Solution(Cubic(), inputs=Stated.domain.axes, outputs={"u": (-1, 1)})
    ((name, rows),) = data.draw(TRAIN, 0).rows.items()
    return data.groups[name](model, rows), *rows[:, :3].unbind(1)


def test_derivatives_go_by_name():
    found, x, y, t = terms_of(residual=lambda at: {"a": at.u_xx, "b": at.u_yx * at["u_t_y"] + at.u})
    torch.testing.assert_close(found, {"a": 2 * y, "b": 2 * x + x * x * y + t * y})
    found, _, y, _ = terms_of(residual=lambda at: at.laplacian("u", "y", "x") + at.u_xx)
    torch.testing.assert_close(found["pde"], 4 * y)
    found, *_ = terms_of(residual=lambda at: at.u_xxy)
    assert found["pde"].tolist() == pytest.approx([2] * 9)


def test_dirichlet_and_initial_values():
    found, _, y, t = terms_of(Dirichlet("x_high", u=lambda at: at.y))
    torch.testing.assert_close(found, {"c": t * y})
    found, x, y, _ = terms_of(Initial(u=2, u_t=0))
    torch.testing.assert_close(found, {"c_u": x * x * y - y - 2, "c_u_t": y})


def test_neumann_slopes_point_out_of_the_domain():
    found, x, _, t = terms_of(Neumann("y_low", u=1))
    torch.testing.assert_close(found["c"], -(x * x + t) - 1)
    found, x, y, t = terms_of(Neumann("pipe", u=0))
    torch.testing.assert_close(found["c"], -(3 * x * x * y + t * y) / 0.5)


def test_periodic_compares_values_and_slopes():
    found, _, y, _ = terms_of(Periodic("x"))
    torch.testing.assert_close(found, {"c_u": 0 * y, "c_u_x": -4 * y})
    found, x, _, t = terms_of(Periodic("y", "u"))
    torch.testing.assert_close(found, {"c": -2 * (x * x + t)})


@pytest.mark.parametrize(
    ("residual", "message"),
    [
        (lambda at: at.u_z, "'u_z' is no input"),
        (lambda at: at.u[:, None] - at.x, r"one number for each of 9 points.*\(9, 9\)"),
        (lambda at: (at.u, at.u_x), "got tuple"),
        (lambda at: at.outward("u"), "only a boundary"),
        (lambda at: at.moved(z=1).u, "unknown input 'z'"),
    ],
)
def test_mistakes_are_named(residual, message):
    with pytest.raises(InputError, match=message):
        terms_of(residual=residual)
