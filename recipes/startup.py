"""Starting and ending a process without searching its libraries for garbage.

torch, Lightning and xarray make a million objects that live as long as the process. Python's
collector would go through them many times during the imports, and again at the exit.
"""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """What exists when this block ends is not collected while we run. For a process of our own."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(_end)


def _end() -> None:
    """Triton, which comes with torch's GPU builds, lists what is left uncollected as leaks."""
    if "triton" in sys.modules:
        gc.unfreeze()
    else:
        gc.freeze()
