"""`fieldzoo fit`"""

from argparse import Namespace

from lightning.pytorch.utilities import rank_zero_only

from datamodules.console import progress_bars
from datamodules.layout import summary
from datamodules.simulations import Simulations
from recipes import results
from recipes.config import ON_STORE, Config, build_data, changes, kind_of, parse_config
from recipes.defaults import default_config
from recipes.fit import fit
from recipes.listings import score_listing
from recipes.networks import starter
from recipes.options import merged, read_yaml
from recipes.sources import make_run
from recipes.yaml_text import dump_yaml
from zoo.errors import InputError


def main(options: Namespace) -> int:
    if options.out is None and not options.print_config:
        raise InputError("fit needs --out DIR, for the run folder")
    content: Config = read_yaml(options.config) if options.config else {}
    if options.model:
        content["network"] = starter(options.model)
    content = merged(content, changes(options))
    config = parse_config(content)
    data = build_data(config)
    if not (config["network"]["class_path"] or config["network"]["checkpoint"]):
        on_store = kind_of(config) is ON_STORE
        default = default_config(data) if on_store else {"network": starter("mlp")}
        config = parse_config(merged(default, content))
    run = make_run(config, data)
    if options.print_config:
        run.sizer.sketch(run.network)
        print(dump_yaml(run.config), end="")
        return 0
    run.facts  # noqa: B018 (any mistake shows before the progress bar does)
    leads = rank_zero_only.rank == 0  # type: ignore[attr-defined]
    if leads and isinstance(run.data, Simulations) and run.data.store.generator is None:
        print(summary(run.data.store.dataset, run.data.fields), flush=True)
    with progress_bars(show=leads, transient=True) as bars:
        bar = bars.add_task(f"Training {run.model}", total=run.steps)
        result = fit(run, options.out, progress=lambda step: bars.update(bar, completed=step))
    if result is None:
        return 0
    row = result["row"]
    if row["status"] != "finished":
        advice = "; try a lower --model.learning_rate" * run.takes_rate()
        raise InputError(f"{run.model} diverged{advice}")
    title = f"Test scores of {run.model}, {row['parameters']:,} parameters"
    names = result.get("figures")
    scores = {name: row[name] for name in names} if names else row
    score_listing(title, {run.model: scores} | result["baselines"]).show()
    print(f"{options.out}: {results.outcome(row)}")
    return 0
