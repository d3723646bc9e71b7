"""Array jobs and nodes, as processes of one machine that meet on its loopback interface."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import zoo
from recipes.journal import CLOCKS
from recipes.results import read_table

RECIPE = {
    "models": ["faulty.Tiny"],
    "dataset": {"name": "navier-stokes", "resolution": 8, "frames": 4},
    "sizes": [2, 4],
    "learning_rates": [1e-5, 2e-2],
    "search_size": 4,
    "base": {"data": {"init_args": {"validation_size": 2, "test_size": 2}}},
}
RUN = ["run", "recipe.yaml", "--steps=4", "--wandb=off", "--trainer.accelerator=cpu", "--devices=1"]


def table(folder):
    return read_table(Path(folder, "results.csv")).drop(columns=list(CLOCKS))


def starts(folder):
    return [len(json.loads(path.read_text())["starts"]) for path in Path(folder).rglob("run.json")]


def test_array_jobs_make_one_store_and_the_table_of_one_command(start, fieldzoo):
    Path("recipe.yaml").write_text(json.dumps(RECIPE))

    def job(out, cache, *more):
        return start(*RUN, f"--out={out}", *more, environment={"FIELDZOO_CACHE": cache})

    places = [("shared", 0), ("shared", 1), ("first", 0), ("second", 1)]
    array = [job(out, "cache", f"--shard={index}/2") for out, index in places]
    job("whole", "other-cache").wait()
    assert sum("Solving" in each.wait() for each in array) == 1
    fieldzoo("report", "first", "second", "--out=merged")
    for folder in ("shared", "merged"):
        pd.testing.assert_frame_equal(table(folder), table("whole"))
    # Two trials, of which one is also a point. A shard on its own has to search for itself.
    assert starts("shared") == starts("whole") == starts("second") == [1, 1, 1]


def test_shards_of_one_folder_search_side_by_side(start):
    Path("recipe.yaml").write_text(json.dumps(RECIPE | {"models": ["faulty.Held"]}))
    Path("hold").touch()
    both = [start(*RUN, "--out=out", f"--shard={index}/2") for index in range(2)]
    both[0].ranks(2)
    Path("hold").unlink()
    for each in both:
        each.wait()
    assert starts("out") == [1, 1, 1]


def torchrun(node, port):
    places = [f"--node-rank={node}", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return ["-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1", *places], {}


def srun(node, port):
    """What srun tells each of two tasks on two nodes."""
    counts = dict.fromkeys(["NTASKS", "NNODES", "STEP_NUM_TASKS", "STEP_NUM_NODES"], 2)
    own = {"PROCID": node, "NODEID": node, "LOCALID": 0, "JOB_NAME": "fit", "NODELIST": "127.0.0.1"}
    slurm = {f"SLURM_{name}": value for name, value in (counts | own).items()}
    return [], slurm | {"SLURM_NTASKS_PER_NODE": 1, "MASTER_PORT": port}


@pytest.mark.parametrize("launcher", [torchrun, srun])
def test_two_nodes_give_the_weights_and_scores_of_one_device(
    fieldzoo, store, monkeypatch, request, launcher
):
    network = ["--model=gca-resnet", "--network.width=2", "--network.blocks=1"]
    trainer = ["--steps=12", "--trainer.precision=32", "--trainer.accelerator=cpu"]
    data = [f"--data={store}", "--data.train_size=4", "--data.batch_size=5"]
    words = ["fit", *network, *trainer, *data, "--wandb=off"]
    fieldzoo(*words, "--out=one")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    nodes = []
    for node in range(2):
        command, environment = launcher(node, port)
        for name, value in environment.items():
            monkeypatch.setenv(name, str(value))
        command = [sys.executable, *command, "-m", "recipes", *words, "--out=two"]
        nodes.append(subprocess.Popen(command))
        request.addfinalizer(nodes[-1].terminate)
    assert [node.wait(300) for node in nodes] == [0, 0]
    assert json.loads(Path("two/run.json").read_text())["starts"][0]["devices"] == 2
    one, two = (zoo.load(name).state_dict() for name in ("one", "two"))
    torch.testing.assert_close(one, two, rtol=0, atol=2e-6)
    one, two = (json.loads(Path(name, "result.json").read_text())["row"] for name in ("one", "two"))
    for score in ("mse", "rollout_mse", "validation_mse", "train_mse"):
        assert two[score] == pytest.approx(one[score], rel=1e-5)
