"""Live logging to a server on loopback that is closed, silent or lost."""

import http.server
import json
import socket
import threading
from pathlib import Path

import pytest


@pytest.fixture
def online(start, fit_words, tmp_path):
    def command(port, **faults):
        environment = dict.fromkeys(("HOME", "NETRC", "WANDB_CONFIG_DIR"), str(tmp_path / "home"))
        environment["WANDB_BASE_URL"] = f"http://127.0.0.1:{port}"
        environment |= {"WANDB_API_KEY": "0" * 40, "WANDB_ERROR_REPORTING": "false"}
        environment |= dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1")
        return start(*fit_words(), "--wandb=online", "--out=out", environment=environment, **faults)

    return command


def require_offline_run():
    (record,) = Path("out/wandb").glob("offline-run-*/*.wandb")
    assert list(record.parent.glob("files/media/images/*.png"))
    assert all(key in record.read_bytes() for key in (b"train/loss", b"rollout_mse", b"safetens"))


@pytest.mark.parametrize("silent", [False, True])
def test_a_server_that_does_not_answer_gives_an_offline_run(online, silent):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if silent:
            port.listen()
        assert "does not answer" in online(port.getsockname()[1], answer_seconds=0.2).wait()
    require_offline_run()


class Stalling(http.server.BaseHTTPRequestHandler):
    """Shows that it is up, and never answers the request that the server's `stalls` names."""

    def do_POST(self):
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode("latin-1")
        if self.server.stalls in text:
            self.server.stalled.set()
            self.server.over.wait()
        elif not self.server.lost:
            project = {"id": "1", "name": "fieldzoo", "entity": {"id": "1", "name": "me"}}
            run = {"id": "1", "name": "run", "displayName": "", "project": project}
            data = {"upsertBucket": {"bucket": run}} if "upsertBucket" in text else {}
            data |= {"createRunFiles": {"files": []}} if "createRunFiles" in text else {}
            data |= {"viewer": {"id": "1", "entity": "me"}} if "viewer" in text else {}
            reply = json.dumps({"data": data}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("stalls", ["upsertBucket", "rtifact"], ids=["start", "upload"])
def test_training_does_not_wait_for_a_server_that_stalls_and_is_lost(online, stalls):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Stalling)
    server.stalled, server.over = threading.Event(), threading.Event()
    server.stalls, server.lost = stalls, False
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        command = online(server.server_port)
        command.until(lambda: server.stalled.is_set() and Path("out/result.json").exists())
        server.lost = True
        assert "offline instead (the upload does not finish)" in command.wait()
    finally:
        server.over.set()
        server.shutdown()
        server.server_close()
    require_offline_run()
