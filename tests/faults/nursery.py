"""A process that has imported fieldzoo once, and forks each command that a test is to harm.

It reads one JSON request a line: a command to start, or the pid of one to poll.
"""

import atexit
import functools
import gc
import json
import mmap
import multiprocessing.forkserver
import multiprocessing.util
import os
import resource
import signal
import sys
import threading
import traceback
from pathlib import Path

import torch._dynamo  # noqa: F401
import wandb  # noqa: F401

import recipes.commands.fit
import recipes.commands.generate
import recipes.commands.run  # noqa: F401
from datamodules import workers
from recipes import cli, config, journal, tracking, wandb_feed

WARM_UP = {
    "data": {"init_args": {"store": "none"}},
    "trainer": {"accelerator": "cpu", "precision": 32},
}
"""Parsing a config builds parsers, which are then kept."""

spawn = multiprocessing.util.spawnv_passfds


def spawn_by_forking(program, arguments, kept):
    """The command gets a real fork server of its own, without importing everything again."""
    code, *words = arguments[arguments.index("-c") + 1 :]
    if "forkserver" not in code:
        return spawn(program, arguments, kept)
    if pid := os.fork():
        return pid
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        multiprocessing.forkserver._forkserver._lock.release()
        for descriptor in set(range(3, 256)) - set(kept):
            os.closerange(descriptor, descriptor + 1)
        sys.argv[:] = ["-c", *words]
        exec(code, {})
    finally:
        os._exit(0)


def kill_at_write(number, folder, group):
    """kill -9 just before the Nth time that a file in the folder is written or renamed."""
    count, command = mmap.mmap(-1, 4), os.getpid()

    def hook(event, arguments):
        writes = event == "os.rename" or (event == "open" and arguments[2] & 3)
        if writes and folder in str(arguments[0]):
            done = int.from_bytes(count[:]) + 1
            count[:] = done.to_bytes(4)
            if done >= number:
                (os.killpg if group else os.kill)(command, signal.SIGKILL)
                threading.Event().wait()  # A worker is to notice, and end.

    sys.addaudithook(hook)


def run(
    *,
    words,
    folder,
    log,
    environment,
    save_seconds=1e9,
    answer_seconds=1e4,
    kill=None,
    file_bytes=None,
):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), descriptor)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    journal.SAVE_SECONDS, wandb_feed.ANSWER_SECONDS = save_seconds, answer_seconds
    tracking.START_SECONDS = tracking.UPLOAD_SECONDS = workers.GRACE_SECONDS = 1e4
    tracking.POLL_SECONDS = 0.1
    if file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    if kill:
        kill_at_write(**kill)
    multiprocessing.forkserver.ensure_running()  # Now, while there is one thread.
    status = cli.main(words)
    multiprocessing.util._exit_function()
    return status


def serve():
    multiprocessing.util.spawnv_passfds = spawn_by_forking
    # A live run's system monitor could ask a cloud's metadata address.
    quiet = {"x_disable_stats": True, "x_disable_machine_info": True}
    tracking._settings = functools.partial(tracking._settings, **quiet)
    del sys.modules["__main__"].__file__  # Workers have no need to import this file.
    config.build_trainer(config.parse_config(WARM_UP))
    gc.freeze()
    for line in sys.stdin:
        request = json.loads(line)
        if isinstance(request, int):
            pid, status = os.waitpid(request, os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if pid else None
        elif not (answer := os.fork()):
            status = 70
            try:
                status = run(**request)
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                os._exit(status)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    sys.path.remove(str(Path(__file__).parent))
    serve()
    atexit._run_exitfuncs()
    os._exit(0)  # Unloading torch takes a second.
