"""Calls to W&B, made from a thread so that training never waits for one."""

import queue
import threading
import urllib.error
import urllib.request
from collections.abc import Callable
from http.client import HTTPException
from typing import Any

from datamodules.console import console

Call = Callable[[Any], object]
"""Something to do to a W&B run."""

ANSWER_SECONDS = 5.0


class Feed(threading.Thread):
    """Opens a run and applies calls to it in order. The first that fails gets a notice."""

    def __init__(self, start: Callable[[], Any]) -> None:
        super().__init__(daemon=True)
        self.open = start
        self.opened = threading.Event()
        self.calls: queue.SimpleQueue[Call | None] = queue.SimpleQueue()
        self.quiet = False
        self.start()

    def run(self) -> None:
        run = self._attempt(self.open)
        self.opened.set()
        while run is not None and (call := self.calls.get()):
            self._attempt(call, run)

    def finish(self, exit_code: int) -> None:
        self.calls.put(lambda run: run.finish(exit_code))
        self.calls.put(None)

    def _attempt(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            if not self.quiet:
                console.print(f"W&B's record is incomplete: {' '.join(repr(error).split()):.200}")
            self.quiet = True
            return None


def answers(base_url: str) -> bool:
    """Whether the server is up. W&B's client would keep trying one that is not."""
    query, headers = b'{"query": "{__typename}"}', {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{base_url}/graphql", query, headers)
    try:
        with urllib.request.urlopen(request, timeout=ANSWER_SECONDS):
            return True
    except urllib.error.HTTPError as refusal:
        return refusal.code < 500
    except (OSError, HTTPException):
        return False
