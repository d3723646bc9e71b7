"""Other people's files as stores: one module for each format, and one for each project's layout."""

from datamodules.importers.copying import Importer, import_files
from datamodules.importers.source import Source

__all__ = ["Importer", "Source", "import_files"]
