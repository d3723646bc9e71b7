"""What a set of files holds, as far as it can be known without reading their fields."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from datamodules.console import progress_bars
from datamodules.importers import merging, timelines
from datamodules.importers.formats import read_file
from datamodules.importers.joining import Joiner, require_alike
from datamodules.importers.numpy_files import UNNAMED
from datamodules.importers.opened import Opened, naming
from datamodules.layout import Layout, summary, understand
from datamodules.store import COMPLETE, FORMAT_VERSION, MOST_SAMPLES, MOST_TRAJECTORY_BYTES
from zoo import labelled, masks
from zoo.dimensions import usual_name
from zoo.errors import InputError, require_range, unknown
from zoo.layout import VERSION_KEY, Names, find, listed
from zoo.understanding import prepared

JOINS = ("samples", "time", "variables")
Files = str | Path | Iterable[str | Path]


class Source:
    """Files, understood as one dataset.

    Args:
        files: One path or many, in any order.
        dims: The axes of arrays that name none, as "sample,time,y,x" for the widest. A mapping
            gives them by array, with the widest under "".
        names: Names for the one field of each file, or for its channels.
        group: The group of the file that holds the data.
        join: Whether further files are more `samples`, later `time` or other `variables`. By
            default their variables and times decide.
        layout: The options of `Layout`, such as `targets`, `vectors`, `periodic` and `time_step`.

    Attributes:
        dataset: What the store will hold. Its values are read from the files on demand.
        chunks: How many samples and frames the first file keeps together.
    """

    def __init__(
        self,
        files: Files,
        *,
        dims: Names | Mapping[str, Names] | None = None,
        names: Names | None = None,
        group: str | None = None,
        join: str | None = None,
        progress: bool = True,
        **layout: Any,
    ) -> None:
        if join not in (None, *JOINS):
            raise unknown("join", join, JOINS)
        self.paths = _in_order(files)
        self.layout = Layout.from_dict(layout)
        by_array = dims if isinstance(dims, Mapping) else {"": dims} if dims else {}
        self.dims = {name: list(listed(axes)) for name, axes in by_array.items()}
        self.names, self.group, self.join = list(listed(names or ())), group, join
        with progress_bars(show=progress and len(self.paths) > 1, transient=True) as bars:
            opened = [self._open(path) for path in bars.track(self.paths, description="Opening")]
        self.kinds = list(dict.fromkeys(file.kind for file in opened))
        opened = merging.with_parameters(merging.side_by_side(self._with_names(opened)))
        self.chunks = self._chunks(opened[0])
        if "time" not in self.chunks and merging.are_instants(opened, join):
            opened, join = merging.as_frames(opened), "time"
        canonical = [self._understood(file) for file in opened]
        for file in canonical[1:]:
            require_alike(file, canonical[0])
        self.timeline = timelines.arrange(canonical, None if join == "variables" else join)
        joiner = Joiner(self.timeline)
        require_range("the number of samples", joiner.sizes["sample"], 1, MOST_SAMPLES)
        self.close = joiner.close
        with naming(self.name):
            rest = Layout(
                grid=list(joiner.grid) if self.layout.grid else None,
                time_step=self.layout.time_step,
                time_stride=self.layout.time_stride,
            )
            joined = joiner.dataset().assign_attrs({VERSION_KEY: FORMAT_VERSION})
            self.dataset = understand(joined, rest)
            self.fields = labelled.describe(self.dataset)
            samples = self.dataset.sizes["sample"]
            if samples > 1 and self.size > samples * MOST_TRAJECTORY_BYTES:
                raise InputError(
                    f"one trajectory is over the limit of {MOST_TRAJECTORY_BYTES >> 30} GiB; "
                    f"thin it with --time-stride"
                )
            for name in map(str, self.dataset.variables):
                if name in (COMPLETE, "zarr.json") or not re.fullmatch(r"(?!__|\.)[^/\\\0]+", name):
                    raise InputError(f"a store cannot hold the name {name!r}; give --ignore")

    @property
    def name(self) -> str:
        return f"{self.paths[0]}" + (f" to {self.paths[-1]}" if len(self.paths) > 1 else "")

    @property
    def size(self) -> int:
        """The bytes of the store's values."""
        return sum(array.nbytes for array in self.dataset.data_vars.values())

    def record(self) -> dict[str, Any]:
        """What decides a store: the options, and each file's name, size and time of change."""
        options = {"dims": self.dims, "names": self.names, "group": self.group, "join": self.join}
        stamps = [[path.name, *_stamp(path)] for path in self.paths]
        return {
            "first_file": self.paths[0].name,
            "files": len(self.paths),
            "fingerprint": hashlib.sha256(json.dumps(stamps).encode()).hexdigest(),
            "options": {key: given for key, given in options.items() if given}
            | self.layout.to_dict(),
        } | ({"grid": list(self.fields.dimensions)} if self.layout.grid else {})

    def summary(self) -> str:
        """What was understood. Masks are looked for at the start of the first and last sample."""
        masked = []
        for sample in {0, self.dataset.sizes["sample"] - 1}:
            start = self.dataset.isel(sample=[sample], time=[0], missing_dims="ignore")
            masked += masks.with_holes(start.compute())
        self.close()
        files = f"{', '.join(self.kinds)}: {self.name}"
        if len(self.timeline.places) > 1:
            more = "later times" if self.timeline.join == "time" else "more samples"
            files += f", {len(self.paths):,} files joined as {more}"
        return f"{'files':<12}{files}\n{summary(self.dataset, self.fields.with_masks(masked))}"

    def _open(self, path: Path) -> Opened:
        with naming(path):
            file = read_file(path, dims=self.dims, group=self.group, wanted=self._wanted)
        return replace(file, sparse=bool(self.layout.sparse))

    def _wanted(self, name: str) -> bool:
        layout = self.layout
        chosen = layout.inputs is None or layout.targets is None or self.names
        kept = chosen or find(name, [*(layout.inputs or ()), *(layout.targets or ()), UNNAMED])
        return bool(kept) and not find(name, layout.ignore or ())

    def _with_names(self, files: list[Opened]) -> list[Opened]:
        """Files that are one array each have no variables to tell them apart by."""
        if self.join == "variables" and not self.names:
            return [
                replace(file, dataset=file.dataset.rename({UNNAMED: _stem(file.path)}))
                if UNNAMED in file.dataset
                else file
                for file in files
            ]
        unnamed = {_stem(file.path): file.path for file in files if UNNAMED in file.dataset}
        if len(unnamed) > 1 and self.join is None:
            first, second = list(unnamed.values())[:2]
            raise InputError(
                f"{first} and {second} are arrays without names: say with --join whether they "
                f"are more samples, later time or other variables"
            )
        return [self._named(file) for file in files] if self.names else files

    def _named(self, file: Opened) -> Opened:
        dataset = file.dataset
        size = max((array.size for array in dataset.data_vars.values()), default=0)
        fields = [name for name, array in dataset.data_vars.items() if array.size == size]
        if len(fields) != 1:
            raise InputError(f"{file.path} has {len(fields)} fields, and --names is for one")
        field = dataset.variables[fields[0]]
        channel = [dim for dim in field.dims if usual_name(dim) == "channel"][:1]
        count = field.sizes[channel[0]] if channel else 1
        if len(set(self.names)) != count or len(self.names) != count:
            raise InputError(
                f"{file.path}: --names needs {count} different, one for each place along the "
                f"dimension `channel`, not {','.join(self.names)}"
            )
        if taken := {*dataset.variables, *dataset.dims}.intersection(self.names) - {fields[0]}:
            raise InputError(f"{file.path} already uses the name {taken.pop()!r}")
        parts = {name: field.isel(dict.fromkeys(channel, i)) for i, name in enumerate(self.names)}
        return replace(file, dataset=dataset.drop_vars(fields).assign(parts))

    def _understood(self, file: Opened) -> Opened:
        """The step and the stride wait until the files are joined."""
        with file.reading() as dataset:
            dataset = understand(dataset, replace(self.layout, time_step=None, time_stride=None))
            if self.layout.time_step and (self.join or len(self.paths) == 1):
                dataset = dataset.drop_vars("time", errors="ignore")
            return replace(file, dataset=dataset)

    def _chunks(self, file: Opened) -> dict[str, int]:
        """The length of the file's chunks along each of its dimensions, by canonical name."""
        with file.reading():
            names = prepared(file.dataset, self.layout)[1]
        widest = max(file.dataset.data_vars.values(), key=lambda array: array.size, default=None)
        own = {} if widest is None else widest.encoding.get("preferred_chunks", {})
        return {name: own.get(dim, 1) for dim, name in names.items()}


def _in_order(files: Files) -> list[Path]:
    """With numbers in names by their value: 2 before 10."""
    given = [files] if isinstance(files, str | Path) else files
    paths = [Path(file).expanduser() for file in given]
    if not paths:
        raise InputError("there are no files to import")
    seen = set()
    for path in paths:
        if not (path.is_file() or path.is_dir()):
            raise InputError(f"no file at {path}")
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice")
        seen.add(path.resolve())

    def natural(path: Path) -> tuple[list[Any], str]:
        parts = re.split(r"(\d+)", str(path.absolute()))
        return [int(part) if i % 2 else part for i, part in enumerate(parts)], str(path.absolute())

    return sorted(paths, key=natural)


def _stem(path: Path) -> str:
    """u_003.npy holds `u`."""
    return re.sub(r"[-_. ]*\d+$", "", path.stem) or UNNAMED


def _stamp(path: Path) -> tuple[int, int]:
    files = [path] if path.is_file() else (each for each in path.rglob("*") if each.is_file())
    stats = [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, files)]
    return sum(size for size, _ in stats), max(changed for _, changed in stats)
