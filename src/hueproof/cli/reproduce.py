from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from hueproof.cli.options import Device, Json
from hueproof.cli.output import say, say_json, say_table
from hueproof.errors import InputError
from hueproof.recipes.catalogue import RECIPES, Scale, check_recipes

if TYPE_CHECKING:
    from hueproof.reporting.reproduction import Reproduction


def _say_recipes(json: bool) -> None:
    if json:
        say_json([{"name": name, "source": entry.source, "summary": entry.summary} for name, entry in RECIPES.items()])
        return
    for source in dict.fromkeys(entry.source for entry in RECIPES.values()):
        say(source)
        say(*(f"  {name:24} {entry.summary}" for name, entry in RECIPES.items() if entry.source == source))


def _say_result(result: Reproduction) -> None:
    say(*map(str, result.claims), "", f"{result.name}: {result.protocol}", "")
    for table in result.tables:
        say_table([table.title, *table.columns], table.texts())
        say("")
    say(f"Report: {result.report}", "")


def reproduce(
    *names: str,
    scale: Scale = "quick",
    out: Path = Path("hueproof-reproduce"),
    seed: int = 0,
    seeds: int | None = None,
    data: Path | None = None,
    device: Device = None,
    listing: Annotated[bool, Parameter(name="--list", show_default=False)] = False,
    json: Json = False,
) -> None:
    """Run a published experiment, and set our figures beside the source's.

    Args:
        names: One or more recipes.
        scale: quick takes minutes, thorough trains the same small networks for much longer, paper is the published
            protocol, and smoke only checks that it runs.
        out: Recipes that are given the same folder share their trained runs, and resume them.
        seed: The first seed. A seed draws the samples of pictures, the first weights and the augmentation.
        seeds: How many to run. Claims are judged by their spread. By default 3, and 1 at the scale smoke.
        data: The folder that holds the data sets. By default, HUEPROOF_DATA.
        listing: Show the recipes.
    """
    if listing == bool(names):
        raise InputError("name a recipe, or give --list to see them")
    if listing:
        _say_recipes(json)
        return
    check_recipes(names)  # before the seconds that importing PyTorch takes
    from hueproof.recipes.reproduce import reproduce_each

    results = reproduce_each(names, scale, out, seed=seed, seeds=seeds, data=data, device=device)
    if json:
        documents = [result.to_json() for result in results]
        say_json(documents if len(names) > 1 else documents[0])
        return
    for result in results:
        _say_result(result)
