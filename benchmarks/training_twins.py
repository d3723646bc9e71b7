"""The training of `fieldzoo fit`, by a Trainer and by a bare loop, each for a process of its own.

Both get the command's settings of the allocator and of the garbage collector. They take the
network and the precision from its `model.json`, and save their last weights.
"""

import json
import math
from pathlib import Path

from recipes.startup import lasting_imports

RATE, WEIGHT_DECAY, WARMUP, CLIP = 3e-3, 1e-5, 0.1, 1.0
HISTORY, BATCH, VALIDATIONS = 2, 8, 10


def bare_loop(store: str, description: str, steps: int, out: str) -> None:
    """No Lightning, validation, logging, checkpoint or test scores."""
    with lasting_imports():
        import itertools

        import torch
        import torch._dynamo  # An optimiser imports it.

        import zoo
        from datamodules.batches import TrainingBatches
        from datamodules.devices import best_device, keep_freed_memory
        from datamodules.splits import split_samples
        from datamodules.store import Store
        from datamodules.subset import Subset

    stored, device = json.loads(Path(description).read_text()), best_device()
    mixed = stored["card"]["row"]["precision"] == "bf16-mixed"
    keep_freed_memory()
    torch.backends.cudnn.allow_tf32 = False
    data = Store(store)
    subset = Subset(data, split_samples(len(data), seed=0, independent=True)["train"])
    subset.hold(device)
    epoch = TrainingBatches(subset, history=HISTORY, horizon=1, batch_size=BATCH, seed=0)
    torch.manual_seed(0)
    network = zoo.create(stored["architecture"], **stored["arguments"])
    normalisation = subset.summary.normalisation
    model = zoo.Stepper(network, data.fields, normalisation=normalisation, history=HISTORY)
    weights = list(model.to(device).parameters())
    optimiser = torch.optim.AdamW(weights, RATE, weight_decay=WEIGHT_DECAY, fused=True)
    batches, rising = itertools.chain.from_iterable(itertools.repeat(epoch)), WARMUP * steps
    for step, batch in zip(range(steps), batches, strict=False):
        falling = (1 + math.cos(math.pi * max(0, step - rising) / max(1, steps - rising))) / 2
        factor = (step + 1) / rising if step + 1 <= rising else falling
        optimiser.param_groups[0]["lr"] = RATE * factor
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed):
            error = (model(batch.frames, batch.static) - batch.target) / model.frame_scale
            loss = error.square().mean() * batch.weight
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, CLIP, foreach=True)
        optimiser.step()
    torch.save(model.state_dict(), out)


def trainer(store: str, description: str, steps: int, out: str) -> None:
    """It validates as often as the command, and neither logs nor scores the test samples."""
    with lasting_imports():
        import lightning
        import torch
        from lightning.pytorch.callbacks import LambdaCallback

        from datamodules import Simulations
        from datamodules.devices import keep_freed_memory
        from lit_modules import FieldLearning

    stored = json.loads(Path(description).read_text())
    keep_freed_memory()
    torch.backends.cudnn.allow_tf32 = False
    data = Simulations(store)
    torch.manual_seed(0)
    model = data.model(stored["architecture"], **stored["arguments"])
    lightning.Trainer(
        max_steps=steps,
        devices=1,
        precision=stored["card"]["row"]["precision"],
        val_check_interval=max(1, steps // VALIDATIONS),
        check_val_every_n_epoch=None,
        num_sanity_val_steps=0,
        callbacks=[LambdaCallback(on_train_end=lambda *_: torch.save(model.state_dict(), out))],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(FieldLearning(model), data)
