import os
import pickle
import tracemalloc
from contextlib import nullcontext
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import torch
from file_helpers import X, Y, assert_holds, centres, hdf5, opened, random, well_file
from helpers import close, json_of, rows_of, same_weights

from renobench import resample
from renobench.data.files.cno import CNOFile
from renobench.data.files.fno_mat import FNOMat
from renobench.data.files.generic import File
from renobench.data.files.grids import axis_at
from renobench.data.files.pdebench import PDEBench
from renobench.data.files.well import Well
from renobench.support.errors import UserError
from renobench.training import loop

QUICK = "model.width=4 model.depth=1 trainer.epochs=1"


def matlab_73(name, arrays):
    return hdf5(name, {key: np.asarray(a).T for key, a in arrays.items()}, userblock_size=512)


def test_every_format_gives_the_same_data():
    arrays = {"x": X, "y": Y}
    np.savez("d.npz", **arrays)
    np.save("d.npy", X.astype(">f8"))
    np.save("t.npy", np.asfortranarray(Y))
    torch.save({key: torch.tensor(a) for key, a in arrays.items()}, "d.pt")
    scipy.io.savemat("d.mat", arrays)
    Path("new").mkdir()
    paths = ["d.npz", "d.pt", "d.mat", hdf5("d.h5", arrays), matlab_73("new/d.mat", arrays)]
    sets = [opened(File, path, frame="periodic") for path in paths]
    sets.append(opened(File, "d.npy", target_path="t.npy", frame="periodic"))
    for data in sets:
        assert_holds(data, X[:, None], Y[:, None], "periodic")
    assert len({data.identity for data in sets}) == 1


@pytest.mark.parametrize("dtype", [bool, np.uint8, ">i4", np.float16])
def test_other_number_types(dtype):
    x = (X > 0).astype(dtype)
    data = opened(File, hdf5("d.h5", {"x": x, "y": Y}), frame="nodes")
    assert_holds(data, (X > 0)[:, None] * 1.0, Y[:, None], "nodes")


def test_axes_times_and_several_arrays():
    a, u = random((5, 6, 4)), random((5, 6, 4, 7))
    settings = {"axes": ["sample", "x", "y", "time"], "frame": ["periodic", "centres"]}
    hdf5("d.h5", {"a": a, "u": u})
    data = opened(
        File, "d.h5", input=["a", "u"], target="u", input_time=[0, 2], target_time=-2, **settings
    )
    assert_holds(
        data, np.stack([a, u[..., 0], u[..., 2]], 1), u[:, None, ..., 5], "periodic×centres"
    )
    close(data.train.input[torch.tensor([3, 0])], data.train.input[:][[3, 0]])


def test_a_coarser_training_grid_projects_and_keeps_the_truth():
    data = opened(File, hdf5("d.h5", {"x": X, "y": Y}), frame="periodic", resolution=5, n_test=3)
    close(data.train.target[:], resample(torch.tensor(Y[:7, None]), 5), 1e-5)
    close(data.truth_for(data.train.frame.at(8)).target[:], Y[7:, None], 1e-6)


def with_nan():
    y = Y.copy()
    y[3, 1, 1] = np.nan
    return {"x": X, "y": y}


@pytest.mark.parametrize(
    ("arrays", "settings", "message"),
    [
        ({"x": X, "y": Y}, {"frame": None}, r"x \(10, 8, 8\).*data.frame=periodic"),
        ({"p": X, "q": Y}, {}, r"p \(10, 8, 8\), q \(10, 8, 8\).*data.input=NAME"),
        ({"x": X, "y": Y}, {"input": "z", "target": "y"}, "no real array 'z'"),
        ({"x": X * 1j, "y": Y}, {"input": "x", "target": "y"}, "no real array 'x'"),
        (dict.fromkeys("xy", random((4, 32, 128))), {}, r"in doubt.*data.axes="),
        (dict.fromkeys("xy", random((1, 16, 16))), {}, "in doubt"),
        (dict.fromkeys("xy", random((4, 8, 8, 3))), {}, "in doubt"),
        ({"x": X, "y": Y}, {"axes": ["sample", "x", "x"]}, "do not fit"),
        ({"x": X, "y": Y[:9]}, {}, "x has 10 and y has 9"),
        ({"x": X, "y": random((10, 16, 16))}, {}, "grids differ"),
        ({"x": X, "y": Y[..., :1]}, {"axes": ["sample", "x", "y"]}, "grids differ"),
        ({"x": X, "y": Y}, {"target_time": 5}, "has no time axis"),
        (dict.fromkeys("xy", np.pad(X[:, 0], [(0, 0), (0, 1)], "wrap")), {}, "repeats the first"),
        ({"x": X[:, 0], "y": Y[:, 0], "g": np.sort(X[:, 1])}, {"coordinates": ["g"]}, "share"),
        (with_nan(), {}, "Sample 3 of y"),
        ({"x": X * 1e300, "y": Y}, {}, "beyond float32"),
        ({"x": X, "y": Y}, {"n_train": 9, "n_test": 2}, "10 samples cannot give"),
        ({"x": X, "y": Y}, {"resolution": 9}, "finer than the file"),
        ({"x": X, "y": Y}, {"test_path": "d.h5"}, "names the training file"),
        ({"x": X, "y": Y}, {"frame": "scattered"}, "need their positions"),
        ({"u": X}, {"axes": ["sample", "time", "x"], "target_time": []}, "selects none"),
        ({"u": X}, {"axes": ["sample", "time", "x"], "target_time": 8}, "times 0 to 7"),
        ({"u": X}, {"axes": ["sample", "time", "x"], "target_time": -8}, "are both"),
    ],
)
def test_what_is_unclear_or_wrong_is_refused(arrays, settings, message):
    with pytest.raises(UserError, match=message):
        opened(File, hdf5("d.h5", arrays), **{"frame": "periodic"} | settings)


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_no_pickle_is_run():
    torch.save({"x": Payload()}, "d.pt")
    np.save("d.npy", np.array([Payload()], dtype=object))
    Path("d.npz").write_bytes(pickle.dumps(Payload()))
    for path in ("d.pt", "d.npy", "d.npz"):
        with pytest.raises(UserError, match=r"Cannot read|no real arrays"):
            opened(File, path, frame="periodic")
    assert not Path("ran").exists()


def test_pdebench():
    u = random((5, 4, 8))
    hdf5("b.hdf5", {"tensor": u, "x-coordinate": centres(8), "t-coordinate": np.arange(5.0)})
    assert_holds(opened(PDEBench, "b.hdf5"), u[:, :1], u[:, -1:], "periodic_centres")

    square = {"x-coordinate": centres(8), "y-coordinate": centres(8)}
    hdf5("darcy.hdf5", {"nu": X, "tensor": Y[:, None]} | square)
    assert_holds(opened(PDEBench, "darcy.hdf5"), X[:, None], Y[:, None], "centres")

    u = random((5, 3, 8, 6, 2))
    members = {"grid/x": centres(8), "grid/y": centres(6), "grid/t": np.arange(3.0)}
    hdf5(
        "s.h5", {f"{i:04}/{k}": v for i in range(5) for k, v in (members | {"data": u[i]}).items()}
    )
    assert_holds(opened(PDEBench, "s.h5"), *np.moveaxis(u[:, [0, 2]], (1, 4), (0, 2)), "centres")

    u = random((4, 5, 3, 8, 8))
    flow = dict(zip(["density", "pressure", "Vx", "Vy"], u, strict=True)) | square
    for name, frame in [("CFD_periodic_T.h5", "periodic_centres"), ("CFD_trans.h5", "centres")]:
        assert_holds(opened(PDEBench, hdf5(name, flow)), *u[:, :, [0, 2]].swapaxes(0, 2), frame)


@pytest.mark.parametrize("height", [8, 6])
def test_pdebench_stores_diffusion_reaction_with_y_first_and_shallow_water_with_x(height):
    u, grid = random((5, 2, 2, 8, height)), {"grid/x": centres(8), "grid/y": centres(height)}
    for name, stored in (("react", u.transpose(0, 1, 4, 3, 2)), ("water", u[:, :, 0, ..., None])):
        groups = {
            f"{i:04}/{k}": v for i in range(5) for k, v in (grid | {"data": stored[i]}).items()
        }
        expected = u[:, :, : stored.shape[-1]].swapaxes(0, 1)
        assert_holds(opened(PDEBench, hdf5(f"{name}.h5", groups)), *expected, "centres")


def test_pdebench_with_a_leading_axis_and_its_incompressible_flow():
    u = random((5, 4, 8))
    hdf5("b.hdf5", {"tensor": u[None], "x-coordinate": centres(8)})
    assert_holds(opened(PDEBench, "b.hdf5"), u[:, :1], u[:, -1:], "periodic_centres")

    u, force = random((4, 3, 8, 6, 3)), random((4, 8, 6, 2))
    hdf5("ns.h5", {"velocity": u[..., :2], "particles": u[..., 2:], "force": force, "t": X[:4, 0]})
    inputs = np.moveaxis(np.concatenate([u[:, 0], force], -1), -1, 1)
    assert_holds(opened(PDEBench, "ns.h5"), inputs, np.moveaxis(u[:, -1], -1, 1), "centres")


def test_a_cropped_domain_is_not_a_finer_grid():
    hdf5("a.h5", {"tensor": random((5, 2, 8)), "x-coordinate": centres(8)})
    hdf5("b.h5", {"tensor": random((5, 2, 16)), "x-coordinate": centres(16, 0.5)})
    with pytest.raises(UserError, match="another domain"):
        opened(PDEBench, "a.h5", test_path="b.h5")


@pytest.mark.parametrize("save", [scipy.io.savemat, matlab_73])
def test_the_files_of_the_fno_paper(save):
    u = random((10, 8, 8, 3))
    save("b.mat", {"a": X[:, 0], "u": Y[:, 0]})
    save("d.mat", {"coeff": X, "sol": Y})
    save("n.mat", {"a": X, "u": u, "t": [[1.0, 2, 3]]})
    assert_holds(opened(FNOMat, "b.mat"), X[:, :1], Y[:, :1], "periodic")
    assert_holds(opened(FNOMat, "d.mat"), X[:, None], Y[:, None], "centres")
    assert_holds(opened(FNOMat, "n.mat"), X[:, None], u[:, None, ..., 2], "periodic")
    close(opened(FNOMat, "n.mat", input_time=1).train.input[:], u[:8, None, ..., 1], 1e-6)


@pytest.mark.parametrize("names", [("Sample", "input", "output"), ("sample", "Input", "Output")])
def test_cno_samples_come_in_numeric_order(names):
    pairs = random((2, 12, 8, 8))
    arrays = {f"{names[0]}_{i}/{names[1 + s]}": pairs[s, i] for i in range(12) for s in (0, 1)}
    assert_holds(
        opened(CNOFile, hdf5("c.h5", arrays | {"min_inp": 0.0})), *pairs[:, :, None], "nodes"
    )


def test_cno_waves_have_a_time_in_their_groups_names():
    pairs = random((2, 12, 8, 8))

    def at(time, sign):
        sides = list(enumerate(["input", "output"]))
        return {f"Sample_{i}_t_{time}/{k}": sign * pairs[s, i] for i in range(12) for s, k in sides}

    assert_holds(opened(CNOFile, hdf5("one.h5", at(5, 1))), *pairs[:, :, None], "nodes")
    with pytest.raises(UserError, match=r"several times.*\*_t_10/input"):
        opened(CNOFile, hdf5("two.h5", at(5, -1) | at(10, 1)))
    data = opened(File, "two.h5", input="*_t_10/input", target="*_t_10/output", frame="nodes")
    assert_holds(data, *pairs[:, :, None], "nodes")


@pytest.mark.parametrize("keys", [None, range(10), [f"sample_{i}" for i in range(10)]])
def test_a_torch_file_with_a_dict_for_each_sample(keys):
    samples = [{"a": torch.tensor(x), "u": torch.tensor(y)} for x, y in zip(X, Y, strict=True)]
    torch.save(samples if keys is None else dict(zip(keys, samples, strict=True)), "d.pt")
    data = opened(File, "d.pt", input="*/a", target="*/u", frame="nodes")
    assert_holds(data, X[:, None], Y[:, None], "nodes")


def test_a_star_that_matches_no_groups_is_explained():
    torch.save({f"s{i}": {"u": torch.tensor(x)} for i, x in enumerate(X)}, "d.pt")
    with pytest.raises(UserError, match="stands for groups named 0, 1"):
        opened(File, "d.pt", input="*/u", target="*/u", frame="nodes")


def test_one_of_several_numbered_groups_can_be_named():
    torch.save([{"x": X, "y": Y}, {"x": X[:3], "y": Y[:3]}], "d.pt")
    data = opened(File, "d.pt", input="0/x", target="0/y", frame="nodes")
    assert_holds(data, X[:, None], Y[:, None], "nodes")


def test_the_well_may_leave_out_constant_axes_and_join_its_periodic_ones():
    p, profile = random((5, 2, 8, 6)), random((5, 2, 6))
    with h5py.File("w.h5", "w") as file:
        file["dimensions/x"], file["dimensions/y"] = np.arange(8) / 8, np.arange(6) / 6
        file["dimensions"].attrs["spatial_dims"] = ["x", "y"]
        for kind in ("periodic", "wall"):  # The wall is an obstacle inside.
            condition = file.create_group(f"boundary_conditions/xy_{kind}")
            condition.attrs.update(associated_dims=["x", "y"], bc_type=kind)
        file["t0_fields/p"], file["t0_fields/q"] = p, profile
        file["t0_fields/q"].attrs["dim_varying"] = [False, True]
    both = np.stack([p, profile[:, :, None] + 0 * p], 2)
    assert_holds(opened(Well, "w.h5"), both[:, 0], both[:, 1], "periodic")


def test_the_well():
    p, v, mask = random((7, 3, 8, 6)), random((7, 3, 8, 6, 2)), random((1, 6))
    for name, part in (
        ("train/f_2", slice(2)),
        ("train/f_10", slice(2, 5)),
        ("test/f", slice(5, 7)),
    ):
        well_file(Path(f"set/data/{name}.hdf5"), p[part], v[part], mask)
    inputs = np.stack([p[:, 0], mask + 0 * p[:, 0], v[:, 0, ..., 0], v[:, 0, ..., 1]], 1)
    targets = np.stack([p[:, 2], v[:, 2, ..., 0], v[:, 2, ..., 1]], 1)
    assert_holds(opened(Well, "set", target_time=2), inputs, targets, "periodic×chebyshev")


@pytest.mark.parametrize(
    ("coordinates", "kind"),
    [
        (centres(64), "centres"),
        (centres(64, 2) - 1, "centres"),
        (np.linspace(0, 1, 64), "nodes"),
        (np.linspace(-1, 1, 64), "nodes"),
        (np.linspace(0, 2 * np.pi, 64, endpoint=False), "open_nodes"),
        (np.linspace(1, 2, 64) ** 2, "uneven"),
        (-np.cos(np.linspace(0, np.pi, 64)), "chebyshev_extrema"),
    ],
)
def test_frames_from_coordinates(coordinates, kind):
    axis = axis_at(coordinates.astype(float), periodic=False)
    assert (axis.kind, axis.size) == (kind, 64)
    assert axis.condition <= 10


def test_a_run_on_files_from_training_to_further_tests(cli):
    for name, n in (("train", 8), ("test", 8), ("fine", 16), ("finer", 24)):
        hdf5(f"my {name}=1.h5", {"x": random((6, n, n)), "y": random((6, n, n))})
    before = Path("my train=1.h5").read_bytes()
    files = "'data.path=my train=1.h5' \"data.test_path=['my test=1.h5','my fine=1.h5']\""
    cli(f"run data=file {files} data.frame=centres {QUICK} hydra.run.dir=run")
    rows = {int(row["resolution"]): row for row in rows_of("run/aliasing.csv")}
    assert float(rows[8]["test_error"]) == pytest.approx(json_of("run/metrics.json")["test_error"])
    assert float(rows[8]["target_aliasing"]) > 0.5
    assert (bool(rows[16]["test_error"]), bool(rows[max(rows)]["test_error"])) == (True, False)
    cli("eval-resolution runs=run 'eval.test_path=my finer=1.h5' hydra.run.dir=more")
    assert next(r for r in rows_of("more/aliasing.csv") if r["resolution"] == "24")["test_error"]
    assert Path("my train=1.h5").read_bytes() == before

    os.utime("my train=1.h5")  # Touched or copied, it is the same data.
    cli("eval-resolution runs=run eval.resolutions=[9]")
    Path("my train=1.h5").unlink()
    hdf5("my train=1.h5", {"x": random((6, 8, 8)), "y": random((6, 8, 8))})
    assert "has changed since" in cli("eval-resolution runs=run", code=2)


def test_a_test_file_gives_its_test_arrays_and_is_checked_like_the_first():
    def arrays(n):
        x, y = (resample(a[:, None], n)[:, 0].numpy() for a in (X, Y))
        return {"x_train": x[:7], "y_train": y[:7], "x_test": x[7:], "y_test": y[7:]}

    names = {"input": "x_train", "target": "y_train", "frame": "periodic"}
    hdf5("a.h5", arrays(8)), hdf5("b.h5", arrays(16)), hdf5("c.h5", arrays(16))
    assert_holds(
        opened(File, "a.h5", test_path="b.h5", **names), X[:, None], Y[:, None], "periodic"
    )
    with pytest.raises(UserError, match="Two files"):
        File(path="a.h5", test_path=["b.h5", "c.h5"], **names).check(Path("cache"))
    hdf5("d.h5", {k: np.pad(a, [(0, 0), (0, 1), (0, 1)], "wrap") for k, a in arrays(16).items()})
    with pytest.raises(UserError, match=r"d\.h5.*repeats the first"):
        opened(File, "a.h5", test_path="d.h5", **names)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("{}train", "{}test"),
        ("{}_Train", "{}_Test"),
        ("TRAIN_{}", "TEST_{}"),
        ("strain_{}_train", "strain_{}_test"),
        ("latest_{}_train", "latest_{}_test"),
        ("/training/{}", "test/{}"),
    ],
)
def test_a_files_own_test_arrays_are_found_however_they_are_spelled(train, test):
    arrays = {train.format("x"): X[:5], train.format("y"): Y[:5]}
    arrays |= {test.format("x"): X[5:], test.format("y"): Y[5:]}
    names = {"input": train.format("x"), "target": train.format("y"), "frame": "periodic"}
    hdf5("d.h5", arrays), hdf5("t.h5", arrays)
    for test_path in (None, "t.h5"):
        data = opened(File, "d.h5", test_path=test_path, **names)
        assert_holds(data, X[:, None], Y[:, None], "periodic")


def test_the_truth_on_a_grid_comes_from_the_nearest_test_file():
    paths = [hdf5(f"{n}.h5", {k: random((3, n)) for k in "xy"}) for n in (32, 8, 16)]
    train = hdf5("d.h5", {"x": X[:, 0], "y": Y[:, 0]})
    data = opened(File, train, test_path=paths, frame="periodic")
    sources = [data.truth_for(data.train.frame.at(n)).frame.resolution for n in (7, 8, 9, 17)]
    assert sources == [8, 8, 16, 32]


def test_numpy_numbers_beside_the_tensors_do_no_harm():
    torch.save({"x": torch.tensor(X), "y": torch.tensor(Y), "nu": np.float64(0.1)}, "d.pt")
    assert_holds(opened(File, "d.pt", frame="nodes"), X[:, None], Y[:, None], "nodes")


def test_an_error_names_the_arrays_that_are_not_real():
    np.savez("d.npz", x=X, y=1j * Y)
    with pytest.raises(UserError, match=r"Complex arrays.*\(y\)"):
        opened(File, "d.npz", input="x", target="y", frame="nodes")


def test_no_job_is_skipped_after_its_file_has_changed(cli):
    line = f"run data=file data.path=d.npz data.frame=periodic {QUICK} eval.resolutions=[9]"
    test = "eval-resolution runs=run eval.test_path=t.npz eval.resolutions=[8] hydra.run.dir=more"
    np.savez("d.npz", x=X, y=Y), np.savez("t.npz", x=X, y=Y)
    assert "Testing on samples 8 to 9 of d.npz" in cli(f"{line} hydra.run.dir=run")
    assert "Skipping" in cli(f"{line} resume=run")
    cli(test)
    [before] = rows_of("more/aliasing.csv")
    assert "Skipping" in cli(test)
    assert "t.npz" in cli("report runs=run")
    np.savez("t.npz", x=X, y=X)
    cli(test)
    assert rows_of("more/aliasing.csv")[0]["test_error"] != before["test_error"]
    np.savez("d.npz", x=X, y=X)
    assert "has changed since" in cli(f"{line} hydra.run.dir=run", 2)


def test_a_run_on_linked_files_survives_a_move_of_its_project(cli):
    Path("old/sets").mkdir(parents=True)
    np.save("blob.npy", X), np.save("old/sets/y.npy", Y), np.save("u.npy", X), np.save("v.npy", X)
    Path("old/sets/x.npy").symlink_to(Path("blob.npy").rename("77ab").absolute())
    files = "data.path=old/sets/x.npy data.target_path=old/sets/y.npy"
    cli(f"train data=file {files} data.frame=periodic {QUICK} hydra.run.dir=old/outputs/run")
    Path("old").rename("new")
    assert "data.path=" in cli("eval-resolution runs=new eval.resolutions=[8]", 2)
    moved = files.replace("old/", "new/")
    cli(f"eval-resolution runs=new {moved} eval.resolutions=[8] hydra.run.dir=e")
    error = json_of("new/outputs/run/metrics.json")["test_error"]
    assert float(rows_of("e/aliasing.csv")[0]["test_error"]) == pytest.approx(error)
    further = f"eval-resolution runs=new {moved} eval.resolutions=[8] eval.test_path=u.npy"
    assert "eval.test_target_path" in cli(further, 2)
    cli(f"{further} eval.test_target_path=v.npy")


def test_a_sweep_over_the_training_samples_keeps_one_test_set(cli):
    line = f"train -m data=file data.path={hdf5('d.h5', {'x': X, 'y': Y})} data.frame=periodic"
    assert "leave 2 and 1 samples" in cli(f"{line} data.n_train=4,9", 2)


def test_a_streamed_file_trains_to_the_same_bits(cli, monkeypatch):
    line = f"train data=file data.path={hdf5('d.h5', {'x': X, 'y': Y})} data.frame=periodic {QUICK}"
    cli(f"{line} trainer.batch_size=3 hydra.run.dir=resident")
    monkeypatch.setattr(loop, "_MAX_RESIDENT_BYTES", 0)
    cli(f"{line} trainer.batch_size=3 hydra.run.dir=streamed")
    assert same_weights("resident", "streamed")


def test_a_file_larger_than_memory_is_never_read_whole():
    with h5py.File("huge.h5", "w") as file:  # 1 TB, of which little is stored
        file.create_dataset("u", (10**6, 64, 64, 64), "f4", chunks=(1, 1, 64, 64), fillvalue=2)
        file["u"][-2:, ::63] = 3
    data = opened(
        File, "huge.h5", axes=["sample", "time", "x", "y"], frame="nodes", n_train=3, n_test=2
    )
    values = np.reshape([2, 2, 2, 3, 3], (5, 1, 1, 1)) * np.ones((64, 64))
    assert_holds(data, values, values, "nodes")


def test_arrays_among_other_things():
    np.savez("d.npz", x=X, y=Y, notes={"nu": 1})
    torch.save({"x": X, "y": Y}, "d.pt")
    scipy.io.savemat("d.mat", {"set": {"x": X, "y": Y}})
    hdf5("d.h5", {"64/x": X, "64/y": Y, "128/x": X, "gone": h5py.ExternalLink("gone.h5", "/")})
    hdf5("split.h5", {"train/x": X[:3], "train/y": Y[:3], "test/x": X[3:], "test/y": Y[3:]})
    for path, folder in [("d.npz", ""), ("d.pt", ""), ("d.mat", "set/"), ("d.h5", "64/")]:
        data = opened(File, path, frame="nodes", input=f"{folder}x", target=f"{folder}y")
        assert_holds(data, X[:, None], Y[:, None], "nodes")
    assert_holds(data := opened(File, "split.h5", frame="nodes"), X[:, None], Y[:, None], "nodes")
    assert len(data.test) == 7


def test_an_uneven_meshgrid_keeps_its_spread_on_other_grids():
    line = np.linspace(1, 2, 8) ** 3
    x, y = np.meshgrid(line, centres(8), indexing="ij")
    hdf5("d.h5", {"x": x, "y": y, "f": X, "u": Y})
    with pytest.raises(UserError, match="not clear which arrays"):
        opened(File, "d.h5", frame="centres")
    names = {"input": "f", "target": "u", "frame": "centres"}
    with pytest.raises(UserError, match="order of the axes"):
        opened(File, "d.h5", coordinates=["y", "x"], **names)
    frame = opened(File, "d.h5", coordinates=["x", "y"], **names).train.frame
    assert frame.name == "uneven×centres"
    assert frame.at(24).axes[0].points()[1::3] == pytest.approx(frame.axes[0].points())
    assert frame.at(24).spans(frame)


def test_a_test_file_must_have_the_same_horizon():
    hdf5("a.h5", {"u": random((5, 5, 8))}), hdf5("b.h5", {"u": random((5, 9, 8))})
    with pytest.raises(UserError, match=r"its times are \[\[0\], \[8\]\]"):
        opened(File, "a.h5", test_path="b.h5", frame="nodes", axes=["sample", "time", "x"])


def test_samples_that_are_zero_train_and_get_a_verdict(cli):
    zeros = np.isin(np.arange(10), [2, 9])[:, None, None]
    hdf5("d.h5", {"x": np.where(zeros, 0, X), "y": np.where(zeros, 0, Y)})
    assert "not equivalent" in cli(f"run data=file data.path=d.h5 data.frame=periodic {QUICK}")


def test_a_runs_own_test_file_is_no_further_one(cli):
    np.savez("d.npz", x=X, y=Y), np.savez("t.npz", x=Y, y=X)
    data = "data=file data.path=d.npz data.test_path=t.npz data.frame=periodic"
    cli(f"run {data} {QUICK} eval.resolutions=[9] hydra.run.dir=run")
    cli("eval-resolution runs=run eval.test_path=t.npz eval.resolutions=[10]")
    assert [row["inputs"] for row in rows_of("run/aliasing.csv")] == ["test", "test"]


@pytest.mark.parametrize("locking", [None, True, False])
def test_a_model_may_open_the_data_file_itself(locking):
    data = opened(File, hdf5("d.h5", {"x": X, "y": Y}), frame="nodes")
    with h5py.File("d.h5", locking=locking) as file:
        close(data.train.input[:][:, 0], file["x"][:8], 1e-6)


def test_a_chmod_does_not_stop_a_streaming_run_but_new_values_do():
    np.savez("d.npz", x=X, y=Y)
    data = opened(File, "d.npz", frame="nodes")
    Path("d.npz").chmod(0o640)
    assert_holds(data, X[:, None], Y[:, None], "nodes")
    np.savez("d.npz", x=X[:5], y=Y[:5])
    with pytest.raises(UserError, match="changed while in use"):
        data.train.input[:]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_npz_file_is_refused(save):
    save("d.npz", x=X, y=Y)
    assert_holds(opened(File, "d.npz", frame="nodes"), X[:, None], Y[:, None], "nodes")
    content = bytearray(Path("d.npz").read_bytes())
    content[len(content) // 4] ^= 1
    Path("e.npz").write_bytes(content)
    with pytest.raises(UserError, match="damaged"):
        opened(File, "e.npz", frame="nodes")


def test_a_coarse_view_of_a_fine_file_is_read_in_pieces():
    x, y = np.random.default_rng(0).standard_normal((2, 161, 256, 256), "f4")
    data = opened(File, hdf5("d.h5", {"x": x, "y": y}), frame="periodic", resolution=16, n_test=1)
    tracemalloc.start()
    try:
        coarse, peak = data.train.input[:], tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 2
    close(coarse, resample(x[:160, None], 16), 1e-5)


AMONG_SAMPLES = random((10, 1, 1)) + 0 * Y


@pytest.mark.parametrize("name", ["x", "y"])
@pytest.mark.parametrize(
    ("values", "is_refused"),
    [
        (1e6 + 0.01 * Y, True),
        (1e12 + Y, True),
        (1e6 + 0.01 * AMONG_SAMPLES, True),
        (1e6 * AMONG_SAMPLES + 0.01 * Y, True),
        (1e6 * X[0] + 0.01 * Y, True),
        (1e-60 * Y, True),
        (2**40 + np.round(9 * Y).astype(int), True),
        (101325 + Y, False),
        (101325 + 0.2 * Y, False),
        (1e-20 * Y, False),
        (0.1 + 1e-16 * Y, False),
        (0.1 * AMONG_SAMPLES, False),
    ],
)
def test_a_channel_whose_variation_float32_would_destroy_is_refused(values, is_refused, name):
    arrays = {"x": X[:, None], "y": Y[:, None], name: np.stack([1e9 * X, values], 1)}
    if values.dtype.kind == "i":
        arrays[name] = arrays[name].astype(int)
    with pytest.raises(UserError, match=f"variation of {name} in") if is_refused else nullcontext():
        data = opened(File, hdf5("d.h5", arrays), frame="nodes")
        assert_holds(data, arrays["x"], arrays["y"], "nodes")
