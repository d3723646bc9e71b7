import datetime
import json

import numpy as np
import pytest
import torch
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

from datamodules import Simulations, Store
from datamodules.layout import Layout, summary, understand
from datamodules.solvers import SOLVERS
from zoo import InputError, labelled

DIMS = ("sample", "time", "y", "x")
PACKED = {"dtype": "int16", "scale_factor": 0.25, "add_offset": 100.0, "_FillValue": -32768}
VALUES = np.random.default_rng(0).integers(-8, 9, (3, 4, 5, 3, 6)).astype("float32") / 4
FLOOR = np.arange(18, dtype="float32").reshape(3, 6)


def plain():
    """With no attributes, with zeros, and with values that every packing here holds exactly."""
    moving = {name: (DIMS, own) for name, own in zip(("heat", "u", "v"), VALUES, strict=True)}
    still = {"floor": (DIMS[2:], FLOOR), "nu": ("sample", np.arange(4.0))}
    return xr.Dataset(moving | still, {"time": 6.0 * np.arange(5), "y": [0.0, 1, 2]}).copy(True)


def assert_is_plain(store):
    frames, static = store.read(range(4))
    np.testing.assert_array_equal(frames, np.moveaxis(VALUES, 0, 2))
    np.testing.assert_array_equal(static[:, 0], [FLOOR] * 4)
    np.testing.assert_array_equal(static[:, 1, 0, 0], range(4))
    assert [variable.axis for variable in store.fields.moving] == [
        None,
        *store.fields.dimensions[::-1],
    ]


def bookkeeping(data):
    bounds = (("time", "nv"), np.zeros((5, 2)))
    data = data.assign(edges=bounds, y_bnds=(("y", "nv"), np.zeros((3, 2))), crs=0)
    data = data.assign(label=("sample", np.array([*"abcd"], object)))
    data = data.assign(begun=("sample", xr.date_range("2020", periods=4)))
    data.time.attrs["bounds"], data.heat.attrs["grid_mapping"] = "edges", "crs"
    return data


def stacked(data):
    wind = np.stack([data.u, data.v], -1)
    return (
        data.drop_vars(["u", "v"])
        .assign(wind=((*DIMS, "component"), wind))
        .assign_coords(component=["x", "y"])
    )


VARIANTS = {
    "usual names": lambda data: data.rename(sample="member", time="t", y="latitude", x="longitude"),
    "letter case": lambda data: data.rename(sample="Run", time="TIME", x="X", u="U", v="V"),
    "other vector names": lambda data: data.rename(u="vx", v="vy"),
    "dimension order": lambda data: data.transpose("x", "time", "y", "sample"),
    "float64": lambda data: data.astype(float),
    "descending": lambda data: data.isel(y=slice(None, None, -1)),
    "level": lambda data: data.assign(u=data.u.expand_dims(lev=[850], axis=2)),
    "datetimes": lambda data: data.assign_coords(time=xr.date_range("2020", periods=5, freq="6h")),
    "time as a variable": lambda data: data.drop_vars("time").assign(
        t=(DIMS[:2], np.tile(np.arange(5.0), (4, 1)))
    ),
    "bookkeeping": bookkeeping,
    "longitudes across the meridian": lambda data: data.rename(x="lon").assign_coords(
        lon=[350, 355, 0, 5, 10, 15]
    ),
    "longitudes across the date line": lambda data: data.rename(x="lon").assign_coords(
        lon=[170.0, 175, -180, -175, -170, -165]
    ),
    "a parameter as a coordinate": lambda data: data.set_coords("nu"),
    "components in one array": stacked,
}


@pytest.mark.parametrize("name", VARIANTS)
def test_the_same_physics_saved_another_way_gives_the_same_tensors(name, tmp_path):
    data, zarr_format = VARIANTS[name](plain()), 2 + list(VARIANTS).index(name) % 2
    data.to_zarr(tmp_path / "my é.zarr", zarr_format=zarr_format, consolidated=False)
    assert_is_plain(Store(data))
    assert_is_plain(Store(tmp_path / "my é.zarr"))


@pytest.mark.parametrize(
    ("zarr_format", "encoding"),
    [(2, PACKED), (3, PACKED), (2, {"_FillValue": 0.0}), (3, {"chunks": (3, 2, 2, 5)})],
)
def test_packing_fill_values_and_chunks_change_nothing(zarr_format, encoding, tmp_path):
    path = tmp_path / "a.zarr"
    own = dict.fromkeys(["heat", "u"], encoding)
    plain().to_zarr(path, zarr_format=zarr_format, encoding=own, consolidated=False)
    assert_is_plain(Store(path))
    for decoded in (True, False):
        assert_is_plain(Store(xr.open_zarr(path, consolidated=False, mask_and_scale=decoded)))


@given(st.permutations(DIMS), st.data())
def test_any_part_of_a_lazy_view_is_that_part_of_the_data(order, data):
    canonical = understand(plain().transpose(*order))
    keys = [
        data.draw(
            st.integers(0, n - 1)
            | st.slices(n).filter(lambda s, n=n: len(range(n)[s]))
            | st.lists(st.integers(0, n - 1), min_size=1, max_size=3)
        )
        for n in VALUES.shape[1:]
    ]
    where = dict(zip(DIMS, keys, strict=True))
    np.testing.assert_array_equal(canonical.u.variable.isel(where), plain().u.variable.isel(where))


def test_understanding_reads_no_field(tmp_path):
    plain().isel(sample=0).transpose("x", "time", "y").to_zarr(tmp_path, consolidated=False)
    (tmp_path / "u/c/0/0/0").write_bytes(b"not a chunk")
    canonical = understand(xr.open_zarr(tmp_path, consolidated=False), Layout(time_stride=2))
    assert canonical.u.sizes == {"sample": 1, "time": 3, "y": 3, "x": 6}
    np.testing.assert_array_equal(canonical.v, VALUES[2, :1, ::2])
    with pytest.raises(RuntimeError):
        canonical.u.load()


@pytest.mark.parametrize("name", SOLVERS)
def test_generated_data_passes_unchanged(name):
    fields = SOLVERS[name]().fields
    frames, static = (
        torch.rand(2, 2, len(fields.moving), *fields.shape),
        torch.rand(2, len(fields.static), *fields.shape),
    )
    data = labelled.to_dataset(frames, fields, static)
    assert understand(data).identical(data)
    assert labelled.describe(understand(data)).dimensions == fields.dimensions


@pytest.mark.parametrize(("step", "boundary"), [(60, "periodic"), (50, "closed")])
def test_longitude_is_periodic_if_it_closes_the_circle(step, boundary):
    data = plain().rename(x="Longitude").assign_coords(Longitude=step * np.arange(6) - 180)
    assert Store(data).fields.boundaries == ("closed", boundary)
    assert Store(data, layout=Layout(periodic="Y")).fields.boundaries == ("periodic", "closed")
    assert Store(data, layout=Layout(periodic="none")).fields.boundaries == ("closed", "closed")


def test_a_globe_that_starts_at_another_longitude_is_only_sorted():
    data = plain().rename(x="lon").assign_coords(lon=[0, 60, 120, -180, -120, -60])
    axis = Store(data).fields.axes[1]
    assert (axis.coordinates, axis.boundary) == (tuple(range(-180, 180, 60)), "periodic")


def test_a_moving_variable_that_all_samples_share_is_in_each():
    data = plain().assign(heat=plain().heat.isel(sample=1))
    frames = Store(data).read([3, 0]).frames
    np.testing.assert_array_equal(frames[:, :, 0], VALUES[0, [1, 1]])
    np.testing.assert_array_equal(understand(data).heat[1:], VALUES[0, [1, 1, 1]])


@pytest.mark.parametrize("name", ["time", "t"])
def test_times_win_over_the_numbers_of_the_steps(name):
    data = plain().rename(time="step").assign_coords(step=range(5))
    assert Store(data.assign_coords({name: ("step", np.arange(5) / 4)})).fields.time_step == 0.25
    with pytest.raises(InputError, match="even steps"):
        Store(data.assign_coords({name: ("step", np.arange(5.0) ** 2)}))


@pytest.mark.parametrize(
    ("names", "grid", "axes"),
    [({}, "x,y", ["x", "y"]), ({"y": "row", "x": "col"}, "row,col", ["col", "row"])],
)
def test_a_stated_vector_starts_along_x(names, grid, axes):
    store = Store(plain().rename(names), layout=Layout(grid=grid, vectors={"flow": "u,v"}))
    assert [each.axis for each in store.fields.moving[1:]] == axes


def test_a_label_does_not_replace_a_variable():
    data = stacked(plain()).assign_coords(component=["heat", "salt"])
    names = [each.name for each in Store(data).fields.moving]
    assert names == ["heat", "wind_heat", "wind_salt"]


def test_a_solution_that_is_not_asked_for_is_no_input():
    data = understand(plain().isel(time=0), Layout(targets="u,v"))
    for targets, inputs in [("u", "floor heat nu"), ("heat", "floor nu u v")]:
        fields = Store(data, layout=Layout(targets=targets)).fields
        assert [each.name for each in fields.static] == inputs.split()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_times_that_float32_has_rounded_are_even(dtype):
    times = (1000 + 0.01 * np.arange(5)).astype("float32").astype(dtype)
    data = plain().assign_coords(time=times)
    assert Store(data, fields=Store(data).fields).fields.time_step == pytest.approx(0.01, rel=2e-3)
    with pytest.raises(InputError, match="even steps"):
        Store(data.assign_coords(time=times + np.float32([0, 0, 0.001, 0, 0])))


def timed(step, units):
    return plain().assign_coords(time=("time", step * np.arange(5), {"units": units}))


def test_time_in_other_units_is_converted_or_refused():
    fields = Store(timed(2, "s")).fields
    assert Store(timed(2000, "milliseconds since 2020-01-01"), fields=fields).frames == 5
    with pytest.raises(InputError, match="steps by 2 s, and the data's frames are 2 ms apart"):
        Store(timed(2, "ms"), fields=fields)
    with pytest.raises(InputError, match="'time' in 's', not in 'years'"):
        Store(timed(2, "years"), fields=fields)


def test_a_stated_step_also_serves_other_data_with_times_in_words():
    data = plain().assign_coords(time=["Jan", "Feb", "Mar", "Apr", "May"])
    store = Store(data, layout=Layout(time_step=30))
    assert_is_plain(Store(data, layout=store.layout, fields=store.fields))


def test_dates_of_any_calendar_give_the_step():
    dates = [datetime.datetime(3000, 1, 1) + datetime.timedelta(hours=6 * n) for n in range(5)]
    data = plain().assign_coords(time=xr.Variable("time", np.array(dates, object), fastpath=True))
    assert Store(data).fields.time_step == 21600


def test_options_choose_variables_levels_and_frames_and_survive_json():
    data = plain().rename(sample="case_id", time="tick")
    data["heat"] = xr.concat([0 * data.heat, data.heat], "plev").assign_coords(plev=[500, 850])
    layout = Layout(
        inputs="FLOOR",
        targets=["v", "Heat"],
        sample="case_id",
        time="tick",
        select={"level": 850},
        time_stride=2,
    )
    assert Layout.from_dict(json.loads(json.dumps(layout.to_dict()))) == layout
    store = Store(data, layout=layout)
    frames, static = store.read([1])
    np.testing.assert_array_equal(frames[0], np.moveaxis(VALUES[[0, 2], 1, ::2], 0, 1))
    np.testing.assert_array_equal(static[0], [FLOOR])
    assert store.fields.time_step == 12


@pytest.mark.parametrize("options", [{"targets": "heat"}, {"inputs": "u,v,floor,nu"}])
def test_a_steady_problem_needs_only_its_targets_or_its_inputs(options):
    data = Simulations(plain().isel(time=0), **options)
    assert [(each.name, each.role) for each in data.fields.moving] == [("heat", "target")]
    assert [each.name for each in data.fields.static] == ["floor", "nu", "u", "v"]


def test_the_summary_says_what_was_understood():
    data = plain().assign(u=plain().u.where(FLOOR != 3))
    store = Store(data, layout=Layout(periodic="x", vectors={"flow": ["heat", "v"]}))
    lines = {
        line[:12].strip(): line[12:] for line in summary(store.dataset, store.fields).splitlines()
    }
    assert lines["samples"] == "4"
    assert lines["grid"] == "3 y × 6 x"
    assert lines["boundaries"] == "y closed, x periodic"
    assert lines["vectors"] == "flow = (heat along x, v along y)"
    assert lines["scalars"] == "floor, u"
    assert lines["mask"].endswith("in u")
    assert not any(each.vector for each in Store(data, layout=Layout(vectors={})).fields.variables)


@pytest.mark.parametrize(
    ("change", "options", "reason"),
    [
        (lambda d: d.rename(sample="reynolds"), {}, "'heat'.*'reynolds'.*`sample`"),
        (lambda d: d.rename(sample="run").expand_dims(member=2), {}, "'member'.*`select`"),
        (lambda d: d.assign(u=d.u.expand_dims(lev=2)), {}, "'heat' lacks.*'lev'.*`select`"),
        (lambda d: d.assign(energy=d.u.sum(["x", "y"])), {}, "'energy'.*`ignore`"),
        (lambda d: d.isel(time=0), {}, "`targets`"),
        (lambda d: d.isel(time=[0, 1, 3, 4]), {}, "'time'.*6 to 12.*frame 2.*`time_step`"),
        (lambda d: d.assign_coords(y=[0.0, 0, 0]), {}, "'y' has repeated"),
        (lambda d: d, {"targets": "haet"}, "did you mean 'heat'"),
        (lambda d: d, {"targets": "heat", "inputs": "u"}, "'u' moves.*`targets`"),
        (lambda d: d, {"select": {"y": 7}}, "no 7 to select; it has 0.0, 1.0, 2.0"),
        (lambda d: d.assign_coords(lev=500), {"select": {"level": 850}}, "no 850 .* it has 500"),
        (lambda d: d.isel(sample=0).assign(nu=d.nu), {}, "'nu'.*one simulation.*`ignore`"),
        (lambda d: d.rename(y="r"), {"vectors": {"flow": "u,v"}}, "'flow'.*'r'.*`grid`"),
        (lambda d: d, {"time_step": 3, "time_stride": 2}, "already rise by.*which is 6"),
        (lambda d: d.isel(time=slice(None, None, -1)), {}, "'time' falls: sort it"),
        (lambda d: d.rename(y="depth", heat="z"), {}, "'depth' is read as 'z'.*`ignore`"),
        (lambda d: d.isel(time=[0]), {}, "one frame.*`select`"),
        (lambda d: stacked(d).assign_coords(component=["x", "x"]), {}, "repeats a label"),
        (lambda d: d, {"time_stride": 0}, "time_stride must be at least 1"),
    ],
)
def test_ambiguity_is_refused_with_the_option_that_settles_it(change, options, reason):
    with pytest.raises(InputError, match=reason):
        Simulations(change(plain()), **options)


@pytest.mark.parametrize(
    ("shape", "chunks", "reason"),
    [
        ((10**12, 4, 4), (1, 4, 4), "longer than 10,000,000"),
        ((4, 10**5, 10**5), (1, 1, 10), "over 16 GiB"),
        ((4, 4, 4), (10**4,) * 3, "over 2 GiB"),
    ],
)
def test_an_absurd_size_is_refused(shape, chunks, reason, tmp_path):
    names = ("sample", "time", "x")
    zarr.create_group(tmp_path).create_array(
        "a", shape=shape, chunks=chunks, dtype="f4", dimension_names=names
    )
    with pytest.raises(InputError, match=reason):
        Store(tmp_path)
