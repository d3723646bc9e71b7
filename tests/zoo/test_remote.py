"""The real clients of the Hugging Face Hub and of W&B, against servers on loopback."""

import base64
import gzip
import hashlib
import http.server
import importlib
import json
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import pytest
import torch

import zoo
from zoo import checkpoint, remote

FILES = (checkpoint.DESCRIPTION, checkpoint.WEIGHTS)
FIRST, SECOND = "mlp-helmholtz", "siren-helmholtz"
OLD, NEW = "a" * 40, "b" * 40


def files_of(name):
    """With a script beside them, which no one is to ask for."""
    shipped = {file: (checkpoint.SHIPPED / name / file).read_bytes() for file in FILES}
    return shipped | {"modeling.py": b"raise SystemExit"}


def assert_same(model, name):
    torch.testing.assert_close(model.state_dict(), zoo.load(name).state_dict(), rtol=0, atol=0)


class Handler(http.server.BaseHTTPRequestHandler):
    def reply(self, content, status=200, headers=()):
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | dict(headers)).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serving(handler, tmp_path):
    """The server, and a patch under which a client finds no file of the user's."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.url, server.sent = f"http://127.0.0.1:{server.server_port}", []
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING", "WANDB_"))]:
            patch.delenv(name)
        for name in ("HOME", "NETRC", "HF_HOME", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR"):
            patch.setenv(name, str(tmp_path / "home"))
        for name in ("no_proxy", "NO_PROXY"):
            patch.setenv(name, "127.0.0.1")
        patch.setenv("FIELDZOO_CACHE", str(tmp_path / "cache"))
        patch.setattr(remote, "_pinned", {})
        yield server, patch
    server.shutdown()
    server.server_close()


class Hub(Handler):
    """Serves the repository me/models. `commits` has its files, and `branches` their names."""

    def do_GET(self):
        server = self.server
        asked = re.fullmatch(r"/me/models/resolve/([^/]+)/(.*)", self.path)
        if not asked:
            return self.reply(b"", 404, {"X-Error-Code": "RepoNotFound"})
        revision, name = map(unquote, asked.groups())
        commit = server.branches.get(revision, revision)
        if commit not in server.commits:
            return self.reply(b"", 404, {"X-Error-Code": "RevisionNotFound"})
        if name not in server.commits[commit]:
            return self.reply(b"", 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        content = server.commits[commit][name]
        if self.command == "GET":
            server.sent.append(name)
            server.branches |= server.pushed
        tag = f'"{hashlib.sha256(content).hexdigest()}"'
        return self.reply(content, 200, {"X-Repo-Commit": commit, "ETag": tag})

    do_HEAD = do_GET


@pytest.fixture
def hub(tmp_path):
    with serving(Hub, tmp_path) as (server, patch):
        nested = {f"zoo/other/{name}": content for name, content in files_of(SECOND).items()}
        server.commits = {OLD: files_of(FIRST) | nested, NEW: files_of(SECOND)}
        server.branches, server.pushed = {"main": OLD, "refs/pr/1": NEW}, {}
        patch.setenv("HF_ENDPOINT", server.url)
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        # The client reads its environment on import.
        constants = importlib.reload(importlib.import_module("huggingface_hub.constants"))
        assert constants.HUGGINGFACE_CO_URL_TEMPLATE.startswith(server.url)
        yield server


@pytest.mark.parametrize(
    ("address", "name", "pinned"),
    [
        ("hf:me/models", FIRST, f"hf:me/models@{OLD}"),
        ("hf:me/models/zoo/other", SECOND, f"hf:me/models/zoo/other@{OLD}"),
        ("hf:me/models@refs/pr/1", SECOND, f"hf:me/models@{NEW}"),
        (f"hf:me/models@{NEW}", SECOND, f"hf:me/models@{NEW}"),
    ],
)
def test_the_hub_sends_a_checkpoints_two_files_once(hub, address, name, pinned):
    assert_same(zoo.load(address), name)
    assert checkpoint.portable_name(address) == pinned
    assert [Path(path).name for path in hub.sent] == list(FILES)


def test_both_files_are_of_one_commit_and_a_branch_is_followed(hub):
    hub.pushed = {"main": NEW}
    assert_same(zoo.load("hf:me/models"), FIRST)
    assert_same(zoo.load("hf:me/models"), SECOND)


def test_the_command_takes_an_address(hub, fieldzoo):
    found = json.loads(fieldzoo("evaluate", "hf:me/models", "--json").out)
    assert found["relative_l2"] == pytest.approx(zoo.load(FIRST).card["row"]["relative_l2"], 0.01)


@pytest.mark.parametrize(
    ("address", "reason"),
    [
        ("hf:me/absent", "Repository Not Found"),
        ("hf:me/models@absent", "Revision Not Found"),
        ("hf:me/models/zoo", "Entry Not Found.*zoo/model.json"),
        ("hf:models", "not of the form hf:OWNER"),
        ("hf:me/models/../other", "not of the form"),
        ("hf:me/models@", "not of the form"),
    ],
)
def test_a_wrong_address_on_the_hub_gets_one_line(hub, address, reason):
    with pytest.raises(zoo.InputError, match=reason) as caught:
        zoo.load(address)
    assert "\n" not in str(caught.value)


def test_fetched_weights_are_held_to_their_checksum(hub):
    hub.commits[OLD][checkpoint.WEIGHTS] = hub.commits[NEW][checkpoint.WEIGHTS]
    with pytest.raises(zoo.InputError, match="does not match its checksum"):
        zoo.load("hf:me/models")


def test_only_an_address_asks_the_hub(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("me/models", Path("hf:me/models"), "./hf:me/models"):
        with pytest.raises(zoo.InputError, match="unknown checkpoint"):
            zoo.load(name)
    assert not hub.sent


def test_a_missing_client_is_named(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(zoo.InputError, match="pip install huggingface_hub"):
        zoo.load("hf:me/models")


def test_loading_and_predicting_import_no_client_and_no_compiler():
    heavy = {"huggingface_hub", "wandb", "lightning", "numba", "torch._dynamo", "sympy"}
    script = f"""
import sys, zoo
for name in zoo.list_checkpoints():
    model = zoo.load(name)
    model.predict(model.example())
    assert not {heavy} & set(sys.modules), name
"""
    subprocess.run([sys.executable, "-c", script], check=True)


PROJECT = {"id": "1", "internalId": "1", "name": "fieldzoo", "entity": {"id": "1", "name": "me"}}


class Artifacts(Handler):
    """As much of W&B's service as it takes to log artifacts and to fetch them.

    `versions` lists the ids of each name's artifacts, and `stored` has their files by path.
    """

    def do_PUT(self):
        self.server.stored[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.reply(b"")

    def do_GET(self):
        for path, content in list(self.server.stored.items()):
            if self.path == path or hashlib.md5(content).hexdigest() in self.path:
                self.server.sent.append(Path(path).name)
                return self.reply(content)
        return self.reply(b"", 404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = json.loads(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body)
        data = self.answer(request.get("query", ""), request.get("variables") or {})
        self.reply(json.dumps({"data": data}).encode())

    def answer(self, query, given):
        url, versions = self.server.url, self.server.versions
        given = given | given.get("input", {})
        if "upsertBucket" in query:
            run = {"id": "1", "name": given.get("name", ""), "displayName": "", "project": PROJECT}
            return {"upsertBucket": {"bucket": run, "inserted": True}}
        if "createRunFiles" in query:
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []}}
        if "createArtifact(" in query:
            versions.setdefault(given["artifactCollectionName"], []).append("logged")
            artifact = {"id": "logged", "state": "PENDING", "artifactSequence": {}}
            return {"createArtifact": {"artifact": artifact}}
        if "createArtifactManifest" in query:
            file = {"id": "1", "uploadUrl": f"{url}/logged/manifest", "uploadHeaders": []}
            return {"createArtifactManifest": {"artifactManifest": {"id": "1", "file": file}}}
        if "createArtifactFiles" in query:
            node = {"uploadHeaders": [], "artifact": {"id": "logged"}}
            names = [file["name"] for file in given["artifactFiles"]]
            edges = [{"node": node | {"uploadUrl": f"{url}/logged/{name}"}} for name in names]
            return {"createArtifactFiles": {"files": {"edges": edges}}}
        if "commitArtifact" in query:
            return {"commitArtifact": {"artifact": {"id": "logged", "digest": ""}}}
        if "ArtifactMembershipByName" in query:
            return {"project": {"artifactCollectionMembership": self.member(given["name"])}}
        if "FetchArtifactManifest" in query:
            file = {"directUrl": f"{url}/{given['id']}/manifest"}
            return {"artifact": {"currentManifest": {"file": file}}}
        if "viewer" in query:
            return {"viewer": {"id": "1", "entity": "me", "username": "me", "flags": "{}"}}
        if "serverInfo" in query:
            return {"serverInfo": {"features": []}}
        return {"project": None} if "artifactType" in query else {}

    def member(self, asked):
        name, alias = asked.split(":")
        ids = self.server.versions.get(name, [])
        index = len(ids) - 1 if alias == "latest" else int(alias[1:])
        if not 0 <= index < len(ids):
            return None
        collection = {"__typename": "ArtifactSequence", "name": name, "project": PROJECT}
        shared = {"id": ids[index], "versionIndex": index, "createdAt": "2026-01-01T00:00:00"}
        artifact = shared | {"artifactSequence": collection, "artifactType": {"name": "model"}}
        artifact |= {"state": "COMMITTED", "digest": "", "size": 1, "fileCount": 2, "tags": []}
        artifact |= {"ttlDurationSeconds": -2, "ttlIsInherited": False}
        artifact |= dict.fromkeys(["description", "metadata", "historyStep", "commitHash"])
        artifact["updatedAt"] = None
        return shared | {"aliases": [], "artifactCollection": collection, "artifact": artifact}


def add_version(server, files, **marks):
    ids = server.versions.setdefault("mine", [])
    ids.append(f"version-{len(ids)}")
    contents = {}
    for name, content in files.items():
        server.stored[f"/{ids[-1]}/{name}"] = content
        digest = base64.b64encode(hashlib.md5(content).digest()).decode()
        contents[name] = {"digest": digest, "size": len(content)} | marks
    manifest = {"version": 1, "storagePolicy": "wandb-storage-policy-v1", "contents": contents}
    manifest["storagePolicyConfig"] = {"storageLayout": "V1"}
    server.stored[f"/{ids[-1]}/manifest"] = json.dumps(manifest).encode()


@pytest.fixture
def service(tmp_path):
    with serving(Artifacts, tmp_path) as (server, patch):
        server.versions, server.stored = {}, {}
        patch.setenv("WANDB_BASE_URL", server.url)
        patch.setenv("WANDB_API_KEY", "0" * 40)
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        for name in ("WANDB_X_DISABLE_STATS", "WANDB_X_DISABLE_MACHINE_INFO"):
            patch.setenv(name, "true")
        import wandb

        wandb.teardown()
        settings = wandb.setup().settings
        assert settings.base_url == server.url
        assert settings.x_disable_stats
        assert settings.x_disable_machine_info
        yield server
        wandb.teardown()


def test_wandb_sends_a_versions_two_files_once(service):
    add_version(service, files_of(FIRST))
    assert_same(zoo.load("wandb:me/fieldzoo/mine"), FIRST)
    add_version(service, files_of(SECOND))
    assert_same(zoo.load("wandb:me/fieldzoo/mine:latest"), SECOND)
    assert_same(zoo.load("wandb:me/fieldzoo/mine:v0"), FIRST)
    assert checkpoint.portable_name("wandb:me/fieldzoo/mine") == "wandb:me/fieldzoo/mine:v1"
    assert [name for name in service.sent if name != "manifest"] == [*FILES, *FILES]


def test_a_wrong_artifact_is_refused_before_any_download(service):
    add_version(service, {"table.json": b"{}"})
    add_version(service, files_of(FIRST), ref=f"{service.url}/version-1/model.json")
    add_version(service, files_of(FIRST), size=2**40)
    reasons = {
        "mine:v0": "no model.json in it",
        "mine:v1": "only refers to",
        "mine:v2": "over the limit",
        "mine:v3": "cannot fetch .* not found",
        "more/mine": "not of the form wandb:ENTITY",
    }
    for name, reason in reasons.items():
        with pytest.raises(zoo.InputError, match=reason):
            zoo.load(f"wandb:me/fieldzoo/{name}")
    assert set(service.sent) == {"manifest"}


def test_an_online_run_logs_what_load_and_fine_tuning_take(service, fieldzoo, store):
    fit = ["fit", f"--data={store}", "--steps=3"]
    fieldzoo(*fit, "--model=resnet", "--network.width=2", "--out=out", "--wandb=online")
    (name,) = service.versions
    fingerprint = json.loads(Path("out/run.json").read_text())["fingerprint"]
    assert name == f"resnet-n16-seed0-{fingerprint[:8]}"
    assert_same(zoo.load(f"wandb:me/fieldzoo/{name}:latest"), "out")
    fieldzoo(*fit, f"--model=wandb:me/fieldzoo/{name}", "--out=tuned")
    assert f"wandb:me/fieldzoo/{name}:v0" in Path("tuned/config.yaml").read_text()
    assert list(Path("tuned/wandb").glob("offline-run-*"))


def test_a_closed_wandb_server_gets_one_line(service, monkeypatch):
    monkeypatch.setattr("wandb.Api._HTTP_TIMEOUT", 1)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{port.getsockname()[1]}")
        with pytest.raises(zoo.InputError, match=r"cannot fetch wandb:.*127\.0\.0\.1"):
            zoo.load("wandb:me/fieldzoo/mine")
