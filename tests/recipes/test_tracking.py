import functools
import gzip
import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from recipes import journal, tracking
from recipes.results import read_table

RECIPE = ["shallow-water", "--models=unet,gca-unet", "--sizes=2", "--steps=5", "--out=out"]
FIT = ["fit", "--model=resnet", "--network.width=2", "--steps=8", "--out=out"]


def read_back(*words):
    """What W&B's own reader finds in an offline run."""
    command = [Path(sys.executable).with_name("wandb"), "leet", *words]
    environment = os.environ | {"WANDB_ERROR_REPORTING": "false", "WANDB_MODE": "offline"}
    printed = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return [json.loads(line) for line in printed.stdout.splitlines()]


def offline_runs():
    return list(Path("out/wandb").glob("offline-run-*"))


def test_offline_runs_hold_what_the_table_says(fieldzoo, store):
    for _ in range(2):
        fieldzoo("run", *RECIPE, f"--data={store}")
    table = read_table(Path("out/results.csv")).set_index("model")
    assert len(offline_runs()) == 3
    runs = {}
    for folder in offline_runs():
        (run,) = read_back("summary", folder)
        records = json.dumps(read_back("inspect", "--json", folder))
        assert run["state"] == "finished"
        assert "shallow-water-waves-quick" in records
        assert list(folder.glob("files/media/images/*.png"))
        if run["name"] == "summary":
            logged = json.loads(next(folder.glob("files/media/table/*")).read_text())
            column = logged["columns"].index("mse")
            assert [cells[column] for cells in logged["data"]] == table.mse.tolist()
            continue
        runs[model := run["config"]["model"]] = run
        assert run["summary"]["mse"] == table.mse[model]
        assert run["history_keys"]["train/loss"]["count"] == 5
        weights = Path("out/runs", table.run[model], "model.safetensors").read_bytes()
        staged = [
            path for path in Path("out/wandb/artifacts/staging").iterdir() if path.name in records
        ]
        assert weights in [path.read_bytes() for path in staged]
    for part in ("config", "summary"):
        assert runs["unet"][part].keys() == runs["gca-unet"][part].keys()


def test_a_resumed_run_is_one_run_with_its_whole_history(fieldzoo, store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(journal, "POLL_STEPS", 5)
        patch.setattr(journal, "SAVE_SECONDS", 0)
        patch.setattr(journal.Journal, "on_train_end", lambda *_: Path("absent").read_text())
        fieldzoo(*FIT, f"--data={store}", status=2)
    fieldzoo(*FIT, f"--data={store}")
    (folder,) = offline_runs()
    (history,) = read_back("history", "--keys", "train/loss", folder)
    assert [row["step"] for row in history["rows"]] == list(range(1, 9))


def test_a_run_resumed_after_its_last_step_keeps_its_history(fieldzoo, store):
    fieldzoo(*FIT, f"--data={store}")
    Path("out/result.json").unlink()
    fieldzoo(*FIT, f"--data={store}")
    (folder,) = offline_runs()
    (history,) = read_back("history", "--keys", "train/loss", folder)
    assert [row["step"] for row in history["rows"]] == list(range(1, 9))


def test_online_without_a_key_logs_offline(fieldzoo, store, monkeypatch, tmp_path):
    for name in ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "NETRC", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "empty"))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    assert "no API key" in fieldzoo(*FIT, f"--data={store}", "--wandb=online").err
    assert len(offline_runs()) == 1


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_by_default_no_process_opens_a_connection(store, tmp_path):
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg", "-o", "trace"]
    command = [sys.executable, "-m", "recipes", "run", *RECIPE, f"--data={store}"]
    subprocess.run(trace + command, cwd=tmp_path, check=True, capture_output=True)
    calls = (tmp_path / "trace").read_text()
    assert re.search("AF_UNIX.*wandb", calls)
    assert "AF_INET" not in calls


class Server(http.server.BaseHTTPRequestHandler):
    """As much of W&B's service as a run needs. It keeps what it is sent."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        text = (gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body).decode()
        self.server.received.append(text)
        project = {"id": "1", "name": "fieldzoo", "entity": {"id": "1", "name": "me"}}
        sent = json.loads(text).get("variables") or {}
        run = {"id": "1", "name": sent.get("name", ""), "displayName": "", "project": project}
        answers = {
            "viewer": {"id": "1", "entity": "me", "username": "me", "flags": "{}"},
            "upsertBucket": {"bucket": run, "inserted": True},
            "createArtifact(": {
                "artifact": {"id": "1", "state": "COMMITTED", "artifactSequence": {}}
            },
            "createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []},
            "artifactType": None,
        }
        fields = {"createArtifact(": "createArtifact", "artifactType": "project"}
        data = {fields.get(name, name): answer for name, answer in answers.items() if name in text}
        data = {} if "artifactType" in text and self.server.faulty else data
        reply = json.dumps({"data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def service(monkeypatch, tmp_path):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Server)
    server.received, server.faulty = [], False
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("HOME", "NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    quiet = functools.partial(tracking._settings, x_disable_stats=True, x_disable_machine_info=True)
    monkeypatch.setattr(tracking, "_settings", quiet)
    yield server
    server.shutdown()


def test_online_runs_go_live(fieldzoo, store, service):
    fieldzoo(*FIT, f"--data={store}", "--wandb=online")
    assert not offline_runs()
    assert any("upsertBucket" in text and "resnet-n16-seed0" in text for text in service.received)
    assert any("validation/mse" in text for text in service.received)
    assert any("createArtifact" in text for text in service.received)


def test_a_fault_of_the_service_does_not_cost_the_run(fieldzoo, store, service):
    service.faulty = True
    assert "incomplete" in fieldzoo(*FIT, f"--data={store}", "--wandb=online").err
    assert Path("out/result.json").exists()


def test_wandb_sync_uploads_an_offline_run(fieldzoo, store, service):
    fieldzoo(*FIT, f"--data={store}")
    assert not service.received
    command = [Path(sys.executable).with_name("wandb"), "sync", *offline_runs()]
    subprocess.run(command, check=True, timeout=120)
    assert any("validation/mse" in text for text in service.received)
    assert any("createArtifact" in text for text in service.received)


def test_a_service_that_is_killed_as_it_closes_does_not_end_the_program(tmp_path, monkeypatch):
    import wandb
    from wandb.sdk.lib.service.service_process import ServiceProcess

    statuses, join, teardown = [], ServiceProcess.join, wandb.teardown

    def services():
        return [own for own in psutil.Process().children() if own.name().startswith("wandb-core")]

    def close_frozen():  # Its socket stays open, so the request to close is delivered.
        for process in services():
            process.suspend()
        teardown()

    def kill_and_join(self):
        for process in services():
            process.kill()
        statuses.append(join(self))
        return statuses[-1]

    options = {"identity": "one", "name": "one", "job": "fit", "config": {}}
    with tracking.tracked(tracking.Tracking(), tmp_path, **options) as tracker:
        tracker.log({"step": 0, "train/loss": 1.0})
        monkeypatch.setattr(wandb, "teardown", close_frozen)
        monkeypatch.setattr(ServiceProcess, "join", kill_and_join)
    assert statuses == [-9]
    assert b"train/loss" in next(tmp_path.glob("wandb/offline-run-*/*.wandb")).read_bytes()
