"""Every layout, written as its project writes it, gives the store that it should."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import torch
import xarray as xr
import zarr
from xarray.testing import assert_allclose, assert_equal

from datamodules.importers import Source
from zoo.errors import InputError
from zoo.labelled import describe

REFERENCE = Path(__file__).parents[3].parent / "shared" / "reference"
NAMES = ("density", "u", "v")


def x_first(array):
    return array.transpose(..., "x", "y").values


def hdf5(arrays, name="a.h5", **attrs):
    with h5py.File(name, "w") as file:
        file.attrs.update(attrs)
        file.update(arrays)
    return name


def matlab_5(arrays):
    scipy.io.savemat("a.mat", arrays, do_compression=True)
    return "a.mat"


def matlab_7_3(arrays):
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=np.atleast_2d(values).T, compression="gzip")
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
        file["note"] = np.array([[104], [105]], "uint16")
        file["note"].attrs["MATLAB_class"] = np.bytes_("char")
    with Path("a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    return "a.mat"


def zarr_group(arrays):
    group = zarr.create_group("a.zarr", zarr_format=2)
    for name, values in arrays.items():
        group.create_array(name, data=values)
    return "a.zarr"


def npz(arrays):
    np.savez("a.npz", **{name: np.asfortranarray(values) for name, values in arrays.items()})
    return "a.npz"


def compressed_npz(arrays):
    np.savez_compressed("a.npz", **{name: values.astype(">f8") for name, values in arrays.items()})
    return "a.npz"


def pt(arrays):
    torch.save({name: torch.tensor(values) for name, values in arrays.items()}, "a.pt")
    return "a.pt"


def the_well(flow, scalars=None):
    with h5py.File("well.hdf5", "w") as file:

        def add(name, values, sample=False, time=False, **attrs):
            file[name] = values
            file[name].attrs.update(sample_varying=sample, time_varying=time, **attrs)

        file.attrs.update(n_trajectories=3, n_spatial_dims=2, grid_type="cartesian")
        for name in ("time", "x", "y"):
            add(f"dimensions/{name}", flow[name].values.astype("float32"))
        file["dimensions"].attrs["spatial_dims"] = ["x", "y"]
        moving = {"sample": True, "time": True, "dim_varying": [True, True]}
        add("t0_fields/density", x_first(flow.density), **moving)
        add("t1_fields/velocity", np.stack([x_first(flow.u), x_first(flow.v)], -1), **moving)
        for name, (values, attrs) in (scalars or {}).items():
            add(name, values, **attrs)
    return "well.hdf5"


def assert_same(store, expected):
    assert_allclose(store, expected, rtol=0, atol=1e-7)
    assert describe(store).variables == describe(expected).variables
    assert {array.dtype for array in store.values()} == {np.dtype("float32")}


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda data: data.to_netcdf("a", engine="scipy"), id="netcdf-3"),
        pytest.param(lambda data: data.to_netcdf("a", engine="h5netcdf"), id="netcdf-4"),
        pytest.param(lambda data: data.to_zarr("a", zarr_format=2), id="zarr-2"),
        pytest.param(lambda data: data.to_zarr("a", consolidated=False), id="zarr-3"),
    ],
)
def test_labelled_formats_in_any_order_direction_and_precision(save, flow, imported):
    saved = flow.drop_attrs().astype("float64").isel(y=slice(None, None, -1)).expand_dims("lev")
    save(saved.transpose("x", "time", ...).rename(sample="run", time="t", x="X"))
    assert_same(imported("a"), flow)


@pytest.mark.parametrize("save", [hdf5, matlab_5, matlab_7_3, npz, zarr_group, compressed_npz, pt])
def test_bare_arrays_in_every_container(save, flow, imported):
    arrays = {name: flow[name].transpose("x", "sample", "y", "time").values for name in NAMES}
    arrays |= {"t": flow.time.values, "x": flow.x.values, "y": flow.y.values}
    arrays |= {"floor": x_first(flow.u[0, 0]), "nu": np.array([1.0, 2, 3]), "g": np.array(9.0)}
    more = {"floor": flow.u[0, 0].drop_attrs().drop_vars("time"), "nu": ("sample", [1, 2, 3])}
    expected = flow.assign(more).assign(g=("sample", [9, 9, 9]))
    assert_same(imported(save(arrays), dims="x,sample,y,time"), expected)


@pytest.mark.parametrize("save", [np.save, zarr.save_array])
def test_one_array_with_named_channels(save, flow, imported):
    save("a.npy", flow.to_dataarray().transpose("sample", "time", "variable", ...).values)
    store = imported("a.npy", dims="sample,time,channel,y,x", names=NAMES, time_step=2)
    assert_same(store, flow.assign_coords(x=range(6), y=range(5)))


def test_packed_integers_and_missing_values(flow, imported):
    flow["density"][:, :, 1, 2] = np.nan
    packing = {"dtype": "int16", "scale_factor": 1e-3, "add_offset": 1.0, "_FillValue": -32767}
    flow.to_netcdf("a.nc", engine="scipy", encoding={"density": packing})
    assert_allclose(imported("a.nc"), flow, atol=6e-4)
    assert "NaN stays in density" in Source("a.nc").summary()


def test_packing_in_plain_hdf5(flow, imported):
    flow["density"][:, :, 1, 2] = np.nan
    packed = (1e3 * (flow.density - 1)).round().fillna(-32767).values.astype("int16")
    with h5py.File(hdf5({"density": packed}), "a") as file:
        file["density"].attrs.update(scale_factor=1e-3, add_offset=1.0, _FillValue=[-32767])
    found = imported("a.h5", dims="sample,time,y,x").density
    np.testing.assert_allclose(found, flow.density, atol=6e-4)


def test_a_group_of_a_netcdf_file(flow, imported):
    flow.to_netcdf("a.nc", group="fine", engine="h5netcdf")
    with pytest.raises(InputError, match="--group from fine"):
        Source("a.nc")
    with pytest.raises(InputError, match="did you mean 'fine'"):
        Source("a.nc", group="fin")
    assert_same(imported("a.nc", group="fine"), flow)


def test_pdearena_smoke(flow, imported):
    arrays = {"u": x_first(flow.density), "vx": x_first(flow.u), "vy": x_first(flow.v)}
    arrays |= {name: np.tile(flow[name], (3, 1)) for name in "xy"}
    arrays |= {"t": np.tile(np.linspace(0, 8, 4), (3, 1)), "dt": [2.0] * 3, "buo_y": [0.5, 1, 2]}
    expected = flow.assign(buoyancy=("sample", [0.5, 1, 2]))
    assert_same(imported(hdf5({f"valid/{name}": arrays[name] for name in arrays})), expected)
    hdf5({f"{split}/{name}": arrays[name] for name in arrays for split in ("train", "test")})
    with pytest.raises(InputError, match="train, test; choose one with --group"):
        Source("a.h5")
    assert_same(imported("a.h5", group="test"), expected)


def test_pdearena_shallow_water(flow, imported):
    globe = flow.rename(x="lon", y="lat", density="pres")
    globe = globe.assign_coords(lon=60.0 * np.arange(6), lat=[-60.0, -30, 0, 30, 60])
    saved = globe.drop_attrs().rename(sample="b").isel(lat=slice(None, None, -1))
    saved = saved.assign({name: saved[name].expand_dims(lev=[1], axis=2) for name in "uv"})
    saved.assign(vor=saved.u).to_zarr("train.zarr", zarr_format=2)
    store = imported("train.zarr", ignore="vor", time_stride=2)
    assert_equal(store, globe.isel(time=[0, 2]))
    assert describe(store).boundaries == ("closed", "periodic")
    assert (store.u.component, store.v.component) == ("lon", "lat")


@pytest.fixture
def darcy(flow):
    steady = flow.isel(time=0, drop=True).drop_attrs()
    return xr.Dataset({"permeability": steady.u, "pressure": steady.v.assign_attrs(role="target")})


def test_pdebench_darcy(darcy, imported):
    arrays = {"nu": x_first(darcy.permeability), "tensor": x_first(darcy.pressure)[:, None]}
    file = hdf5(arrays | {f"{name}-coordinate": darcy[name].values for name in "xy"}, beta=0.5)
    assert_same(imported(file), darcy.assign(beta=("sample", [0.5] * 3)))


def test_pdebench_flows_whose_times_are_one_too_many(flow, imported):
    arrays = {"density": x_first(flow.density), "Vx": x_first(flow.u), "Vy": x_first(flow.v)}
    arrays |= {f"{name}-coordinate": flow[name].values for name in "xy"}
    file = hdf5(arrays | {"t-coordinate": 2.0 * np.arange(5)})
    assert_same(imported(file), flow.rename(u="Vx", v="Vy"))


def test_pdebench_groups_of_one_sample(flow, imported):
    def save(names):
        arrays = {}
        for sample, group in enumerate(["0009", "9999", "10000"]):
            arrays[f"{group}/data"] = np.stack([x_first(flow[name][sample]) for name in names], -1)
            arrays |= {f"{group}/grid/{name[0]}": flow[name].values for name in flow.coords}
        return hdf5(arrays)

    assert_same(imported(save(["density"])), flow[["density"]].rename(density="height"))
    assert_same(imported(save(NAMES), names=NAMES), flow)


@pytest.mark.parametrize("save", [matlab_5, matlab_7_3])
def test_the_fno_papers_files(save, flow, darcy, imported):
    arrays = {"coeff": x_first(darcy.permeability), "sol": x_first(darcy.pressure)}
    assert_same(imported(save(arrays | {"Kcoeff": arrays["coeff"]})), darcy)

    u = flow.density.transpose("sample", "x", "y", "time").values
    store = imported(save({"a": u[..., 0] + 1, "u": u, "t": flow.time.values[None]}))
    expected = flow[["density"]].rename(density="vorticity")
    assert_same(store, expected.assign_coords(x=np.arange(6) / 6, y=np.arange(5) / 5))
    assert describe(store).boundaries == ("periodic", "periodic")

    store = imported(save({"a": u[..., 0, 0], "u": u[..., 0, 1], "a_smooth": u[..., 0, 2]}))
    assert np.array_equal(store.final, u[..., 0, 1])
    assert [variable.name for variable in describe(store).moving] == ["final"]


def test_neuraloperator(darcy, imported):
    darcy["permeability"] = darcy.permeability > 0
    x, y = x_first(darcy.permeability), x_first(darcy.pressure)
    expected = darcy.rename(permeability="input", pressure="output")
    assert_same(imported(pt({"x": x, "y": y})), expected)
    assert_same(imported(pt({"x": x[:, None], "y": y[:, None]})), expected)
    pt({"x": x, "y": np.stack([y, -y], 1)})
    with pytest.raises(InputError, match="--dims"):
        Source("a.pt")
    fields = Source("a.pt", dims="sample,channel,x,y").fields
    assert [variable.name for variable in fields.moving] == ["output_0", "output_1"]


def test_the_well(flow, imported):
    store = imported(the_well(flow))
    assert_same(store, flow.rename(u="velocity_x", v="velocity_y"))


def test_the_wells_tensors_scalars_boundaries_and_constant_axes(flow, imported, capsys):
    stress = np.random.default_rng(1).normal(size=(3, 4, 6, 5, 2, 2)).astype("float32")
    moving = {"sample": True, "time": True, "dim_varying": [True, True]}
    more = {
        "t2_fields/stress": (stress, moving | {"symmetric": True}),
        "t0_fields/depth": (np.arange(6.0)[:, None], {"dim_varying": [True, False]}),
        "t0_fields/tide": (stress[0, :, 0, :, 0, 0], {"time": True, "dim_varying": [False, True]}),
        "scalars/Reynolds": (np.array([7.0]), {}),
        "scalars/Mach": (np.array([1.0, 2, 3]), {"sample": True}),
        "scalars/energy": (np.arange(4.0), {"time": True}),
    }
    with h5py.File(the_well(flow, more), "a") as file:
        for axis, kind in (("x", "PERIODIC"), ("y", "WALL")):
            condition = file.create_group(f"boundary_conditions/{axis}_{kind}")
            condition.attrs.update(associated_dims=[axis], bc_type=kind)
    store = imported("well.hdf5")
    fields = describe(store)
    assert dict(zip(fields.dimensions, fields.boundaries, strict=True)) == {
        "y": "closed",
        "x": "periodic",
    }
    assert {each.name for each in fields.variables if each.vector} == {"velocity_x", "velocity_y"}
    assert np.array_equal(x_first(store.stress_xy), stress[..., 0, 1])
    assert "stress_yx" not in store
    assert np.array_equal(store.depth, np.tile(np.arange(6), (5, 1)))
    assert np.array_equal(store.tide[2, :, :, 3], stress[0, :, 0, :, 0, 0])
    assert (list(store.Reynolds), list(store.Mach)) == ([7, 7, 7], [1, 2, 3])
    assert "'energy'" in capsys.readouterr().err


def test_lists_of_coordinates_name_the_axes_unless_two_are_equally_long(flow, imported):
    lists = {"t": flow.time.values, "x": flow.x.values, "y": flow.y.values}
    assert_same(imported(npz({"density": x_first(flow.density)} | lists)), flow[["density"]])
    npz({"density": flow.density.values[..., :5]} | lists | {"x": lists["y"]})
    with pytest.raises(InputError, match=r"a\.npz: it holds density \(3, 4, 5, 5\).*--dims"):
        Source("a.npz")


def test_an_array_that_fits_two_places_is_asked_about(flow, imported):
    npz({"h": flow.density.values[..., :5], "slope": np.arange(5.0), "log": np.arange(9)})
    dims = "sample,time,y,x"
    with pytest.raises(InputError, match=r"fits \(y\) or \(x\).*--dims slope="):
        Source("a.npz", dims=dims)
    with pytest.raises(InputError, match="--ignore log"):
        Source("a.npz", dims={"": dims, "slope": "y"})
    store = imported("a.npz", dims={"": dims, "slope": "y"}, ignore="log")
    assert np.array_equal(store.slope, np.tile(np.arange(5)[:, None], 5))


def test_meshes_are_coordinates(flow, imported):
    x, y = np.meshgrid(flow.x, flow.y)
    npz({"density": flow.density.values, "x": x, "y": y, "time": np.tile(flow.time, (3, 1))})
    assert_same(imported("a.npz", dims="sample,time,y,x"), flow[["density"]])


@pytest.mark.skipif(not REFERENCE.is_dir(), reason="needs the reference files")
def test_the_reference_files(imported):
    for name in ("darcy_train_16.pt", "darcy_test_16.pt"):
        store, saved = imported(REFERENCE / name), torch.load(REFERENCE / name)
        assert np.array_equal(x_first(store.input), saved["x"])
        assert np.array_equal(x_first(store.output), saved["y"])
    store = imported(REFERENCE / "burgers_shock.mat")
    assert store.usol.sizes == {"sample": 1, "time": 100, "x": 256}
    assert np.allclose(store.usol[0, 0], -np.sin(np.pi * store.x), atol=1e-6)
