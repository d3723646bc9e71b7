from functools import partial

import lightning
import pytest


@pytest.fixture
def quiet_trainer():
    """Makes Trainers on the CPU that print and write nothing."""
    return partial(
        lightning.Trainer,
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
