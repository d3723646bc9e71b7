"""Lightning's checkpoints, written whole or not at all, and read only if they are intact."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from recipes.run_folder import reading
from zoo.files import replacing


class CheckedIO(TorchCheckpointIO):
    """Loads tensors and plain values, and no class that the file names."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        # Given a path, torch reports a full disk as a failed assertion.
        content = io.BytesIO()
        torch.save(checkpoint, content)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(path)) as partial:
            partial.write_bytes(content.getbuffer())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        with reading(path, "delete it to train from the start"):
            return torch.load(_verified(Path(path)), map_location="cpu", weights_only=True)


def _verified(path: Path) -> io.BytesIO:
    """torch writes a checksum for each part and reads none, so it gets a copy that zipfile read."""
    copy = io.BytesIO()
    with zipfile.ZipFile(path) as stored, zipfile.ZipFile(copy, "w") as checked:
        if sum(part.file_size for part in stored.infolist()) > path.stat().st_size:
            raise ValueError("its parts are larger than the file")
        for part in stored.infolist():
            checked.writestr(part.filename, stored.read(part))
    copy.seek(0)
    return copy
