import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from datamodules.problems import Domain, ball
from datamodules.problems.domain import Sampler
from zoo import InputError


def sampler(domain, **parameters):
    return Sampler(domain, domain.axes | parameters)


@given(radius=st.floats(0.1, 0.9), seed=st.integers(0, 99))
def test_points_fill_a_ring_evenly_and_normals_leave_it(radius, seed):
    shapes = {"holes": {"core": ball(radius, x=0, y=0)}, "within": {"rim": ball(1, x=0, y=0)}}
    ring, random = sampler(Domain(x=(-1, 1), y=(-1, 1), **shapes)), np.random.default_rng(seed)
    distance = ring.interior(2000, random).norm(dim=1)
    assert len(distance) == 2000
    assert radius <= distance.min()
    assert distance.max() <= 1
    assert distance.square().mean() == pytest.approx((1 + radius**2) / 2, abs=0.01)
    assert sorted(ring.whole_boundary) == ["core", "rim"]
    for part, size, sign in [("core", radius, -1), ("rim", 1, 1)]:
        points, normals = ring.boundary([part], 50, random).split(2, dim=1)
        torch.testing.assert_close(points.norm(dim=1), torch.full((50,), size).double())
        torch.testing.assert_close(normals, sign * points / size)


def test_a_boxs_boundary_leaves_out_time_and_shares_its_points():
    box = sampler(Domain(t=(0, 9), x=(2, 3), y=(-1, 0)))
    rows = box.boundary(box.whole_boundary, 400, np.random.default_rng(0))
    for column, end, normal in [(1, 2, [-1, 0]), (1, 3, [1, 0]), (2, -1, [0, -1]), (2, 0, [0, 1])]:
        side = rows[rows[:, column] == end]
        assert side[:, 3:].tolist() == [normal] * 100
        assert side[:, 0].mean() == pytest.approx(4.5, abs=0.2)


def test_a_shape_may_depend_on_a_parameter_and_cut_a_side():
    notch = {"notch": lambda at: at.x.square() + at.y.square() - at.size.square()}
    plate = sampler(Domain(x=(0, 1), y=(0, 1), holes=notch), size=(0.2, 0.6))
    with torch.inference_mode():
        arc = plate.boundary(["notch"], 200, np.random.default_rng(0))
    torch.testing.assert_close(arc[:, :2].norm(dim=1), arc[:, 2])
    assert arc[:, :2].min() >= 0
    assert arc[:, 2].max() - arc[:, 2].min() > 0.35
    side = plate.boundary(["x_low"], 200, np.random.default_rng(0))
    assert (side[:, 1] >= side[:, 2]).all()


def test_mistakes_are_named():
    random = np.random.default_rng(0)
    with pytest.raises(InputError, match="nothing of the domain"):
        sampler(Domain(x=(0, 1), holes={"all": ball(5, x=0)})).interior(8, random)
    with pytest.raises(InputError, match="did you mean 'x_low'"):
        sampler(Domain(x=(0, 1))).boundary(["xlow"], 8, random)
    with pytest.raises(InputError, match="range of x"):
        Domain(x=(0, math.inf))
