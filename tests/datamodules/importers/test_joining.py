import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from xarray.testing import assert_equal

from datamodules.importers import Source, copying
from zoo.errors import InputError


def saved(parts, name="part"):
    """Numbered from 9, so that the order of the alphabet is the wrong one."""
    files = [f"{name}{index}.nc" for index in range(9, 9 + len(parts))]
    for file, part in zip(files, parts, strict=True):
        part.to_netcdf(file, engine="scipy")
    return sorted(files)


def joined(parts, **options):
    return Source(saved(parts), progress=False, **options).dataset.drop_vars("sample").compute()


@settings(
    max_examples=8,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.data())
def test_any_part_of_files_cut_anywhere_is_that_part_of_the_whole(waves, data):
    whole = waves(samples=5, frames=7, shape=(2, 3))
    dim = data.draw(st.sampled_from(["sample", "time"]))
    cuts = data.draw(st.sets(st.integers(1, whole.sizes[dim] - 1), min_size=1, max_size=3))
    parts = [whole.isel({dim: own}) for own in np.split(range(whole.sizes[dim]), sorted(cuts))]
    parts[-1] = parts[-1].isel(x=slice(None, None, -1)).transpose("x", ...)
    stride = data.draw(st.integers(1, 3))
    whole = whole.isel(time=slice(None, None, stride))
    box = {}
    for name, size in whole.sizes.items():
        box[name] = slice(data.draw(st.integers(0, size - 1)), None, data.draw(st.integers(1, 2)))
    source = Source(saved(parts), time_stride=stride, progress=False)
    assert_equal(source.dataset.drop_vars("sample").isel(box), whole.isel(box))


def test_a_file_for_each_simulation_of_its_own_length_with_its_own_parameters(flow, imported):
    flow = flow.assign(nu=("sample", [1, 2, 3]), hill=flow.u[:, 0].drop_attrs().drop_vars("time"))
    flow["floor"] = flow.hill[0]
    parts = [flow.isel(sample=i, time=slice(frames)) for i, frames in enumerate([2, 4, 3])]
    for name in ("density", "u", "v"):
        flow[name] = flow[name].where(flow.time < xr.DataArray([4, 8, 6], dims="sample"))
    assert_equal(imported(saved(parts)), flow.transpose("sample", ...))


def test_times_count_from_each_files_own_epoch_and_outrank_names(flow, imported):
    dated = flow.assign_coords(time=pd.date_range("2000-01-31", periods=4, freq="12h"))
    dated.isel(time=[0, 1]).to_netcdf("jan.nc", engine="scipy")
    dated.isel(time=[2, 3]).to_netcdf("feb.nc", engine="scipy")
    assert_equal(xr.decode_cf(imported(["feb.nc", "jan.nc"])), dated)


def test_a_restart_replaces_the_frames_that_it_repeats(flow):
    first = flow.isel(time=[0, 1, 2]).copy(deep=True)
    first["u"][:, 2] = 99
    assert_equal(joined([first, flow.isel(time=[2, 3])]), flow)
    with pytest.raises(InputError, match="--join samples or --join time"):
        joined([first, flow.isel(time=[1, 2, 3])])
    assert_equal(joined([first, flow.isel(time=[1, 2, 3])], join="time"), flow)


def test_clocks_that_start_anew_are_samples_unless_told(flow):
    parts = [flow.isel(time=[0, 1]), flow.isel(time=[2, 3]).assign_coords(time=[0.0, 2.0])]
    assert dict(joined(parts).sizes) == {"sample": 6, "time": 2, "y": 5, "x": 6}
    assert_equal(joined(parts, join="time"), flow)


def test_a_gap_is_ambiguous_and_no_simulation_has_one(flow):
    parts = [flow, flow.assign_coords(time=flow.time + 20)]
    with pytest.raises(InputError, match=r"ends at time 6 and part10.nc starts at 20.*--join"):
        joined(parts)
    with pytest.raises(InputError, match=r"2 apart$"):
        joined(parts, join="time")
    assert joined(parts, join="samples").sizes["sample"] == 6


def test_a_file_for_each_instant(flow):
    one = flow.isel(sample=[0]).assign(floor=flow.u[1, 0].drop_attrs().drop_vars("time"))
    instants = [one.isel(sample=0, time=time) for time in range(4)]
    assert_equal(joined(instants), one)
    timeless = [instant.drop_vars("time") for instant in instants]
    assert_equal(joined(timeless, join="time", time_step=2), one)


def test_a_file_for_each_variable_and_period(flow, imported):
    flow["floor"] = flow.u[1, 0].drop_attrs().drop_vars("time")
    files = saved([flow[["floor"]]], "floor")
    for name in ("density", "u", "v"):
        files += saved([flow[[name]].isel(time=own) for own in ([0, 1], [2, 3])], name)
    assert_equal(imported(files), flow)
    with pytest.raises(InputError, match=r"v10\.nc has the variables \(v\)"):
        Source(files[:-1])


def test_files_of_different_simulations_are_not_merged(flow):
    samples = [flow.isel(sample=index) for index in range(3)]
    u, v = (saved([sample[[name]] for sample in samples], name) for name in "uv")
    with pytest.raises(InputError, match=r"v11\.nc would be merged with u10\.nc"):
        Source({*u, *v} - {"u11.nc", "v10.nc"})


def test_a_scalar_coordinate_that_differs_between_files_is_a_parameter(flow):
    swept = flow.assign_coords(nu=("sample", [0.5, 1.0, 1.5]), height=2.0)
    found = joined([swept.isel(sample=index) for index in range(3)])
    assert_equal(found, swept.drop_vars("height").reset_coords("nu"))


def test_a_moving_variable_that_all_samples_share_is_copied_in_every_block(
    flow, imported, monkeypatch
):
    monkeypatch.setattr(copying, "BLOCK_BYTES", 1)
    found = imported(saved([flow.assign(density=flow.density[1])]))
    np.testing.assert_array_equal(found.density, flow.density[[1, 1, 1]])


def test_arrays_without_names_are_asked_about(flow):
    for name in "uv":
        np.save(name, flow[name])
        for sample in range(3):
            np.save(f"{name}_{sample}", flow[name][sample])
    with pytest.raises(InputError, match="--join"):
        Source(["u.npy", "v.npy"], dims="sample,time,y,x")
    both = Source(["u.npy", "v.npy"], dims="sample,time,y,x", join="variables").dataset
    assert np.array_equal(both.v, flow.v)
    assert both.v.component == "y"
    files = [f"u_{sample}.npy" for sample in range(3)]
    with pytest.raises(InputError, match=r"state no times.*--join"):
        Source(files, dims="time,y,x")
    assert np.array_equal(Source(files, dims="time,y,x", join="samples").dataset.field, flow.u)
    long = Source(files, dims="time,y,x", join="time").dataset.field
    assert np.array_equal(long, flow.u.values.reshape(1, 12, 5, 6))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data.isel(x=slice(4)), "the grid is 5 y × 4 x in part10.nc"),
        (lambda data: data.assign_coords(x=2 * data.x), "other coordinates along 'x'"),
        (lambda data: data.assign_coords(time=2 * data.time), "part10.nc does not have the time"),
        (lambda data: data.drop_vars("v"), r"part10.nc has the variables \(density, u\)"),
        (lambda data: data.assign(u=data.u.assign_attrs(units="knots")), "'u' is .* in knots"),
    ],
)
def test_files_that_do_not_fit_together(change, cause, flow):
    with pytest.raises(InputError, match=cause):
        joined([flow, change(flow)])


def test_a_static_field_cannot_change_between_periods(flow):
    parts = [flow.isel(time=[0, 1]).assign(nu=1.0), flow.isel(time=[2, 3]).assign(nu=2.0)]
    with pytest.raises(InputError, match="'nu' has no time, yet differs"):
        joined(parts)


def test_a_file_given_twice_would_leak_into_the_test_split(flow):
    with pytest.raises(InputError, match="given twice"):
        Source([*saved([flow]), "./part9.nc"])
