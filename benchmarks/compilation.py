"""What a network's first training step costs beyond a later one, in a fresh process.

That is the compilation of our loops and of oneDNN's kernels, and the first touch of memory.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.processes import run_python
from benchmarks.timing import Row, Settings, summarise

MODELS = ("unet", "gca-unet", "clifford-resnet", "rotational-resnet", "fno", "pix2pix")
STEPS = """
import json, sys, time, torch, zoo
name, device, clock = sys.argv[1], sys.argv[2], getattr(time, sys.argv[3])
network = zoo.create(name, in_channels=6, out_channels=3, width=8).to(device)
x, seconds = torch.randn(8, 6, 32, 64, device=device), []
for _ in range(5):
    start = clock()
    network(x).sum().backward()
    next(network.parameters()).grad.sum().item()
    seconds.append(clock() - start)
print(json.dumps(seconds))
"""


def rows(settings: Settings) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for name in MODELS:
            if settings.wants(work := f"{name}, width 8, 8×32×64, both passes in a fresh process"):
                words = ["-c", STEPS, name, settings.device, settings.clock.__name__]
                first, *later = json.loads(run_python(words, Path(folder), settings).printed)
                timing = summarise(later, first)
                yield Row(
                    work, {"ours": timing}, note=f"compiles for {first - timing.median:.1f} s"
                )
