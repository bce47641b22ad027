from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hueproof.cli.options import Json
from hueproof.cli.output import say, say_json, say_table
from hueproof.errors import InputError
from hueproof.recipes.catalogue import RECIPES, Scale, check_recipes


def reproduce(
    *names: str,
    scale: Scale = "quick",
    out: Path = Path("hueproof-reproduce"),
    seed: int = 0,
    data: Path | None = None,
    listing: Annotated[bool, Parameter(name="--list", show_default=False)] = False,
    json: Json = False,
) -> None:
    """Run a published experiment, and set our figures beside the source's.

    Args:
        names: One or more recipes.
        scale: quick takes minutes, paper is the published protocol, and smoke only checks that it runs.
        out: Recipes that are given the same folder share their trained runs, and resume them.
        seed: Of every run.
        data: The folder that holds the data sets. By default, HUEPROOF_DATA.
        listing: Show the recipes.
    """
    if listing == bool(names):
        raise InputError("name a recipe, or give --list to see them")
    check_recipes(names)
    if listing and json:
        say_json([{"name": name, "source": entry.source, "summary": entry.summary} for name, entry in RECIPES.items()])
    elif listing:
        for source in dict.fromkeys(entry.source for entry in RECIPES.values()):
            say(source)
            say(*(f"  {name:24} {entry.summary}" for name, entry in RECIPES.items() if entry.source == source))
    if listing:
        return
    from hueproof.recipes.reproduce import reproduce_each

    results = reproduce_each(names, scale, out, seed, data)
    if json:
        documents = [result.to_json() for result in results]
        say_json(documents if len(names) > 1 else documents[0])
        return
    for result in results:
        say(f"{result.name}: {result.protocol}", "")
        for table in result.tables:
            say_table([table.title, *table.columns], table.texts())
            say("")
        say(*map(str, result.claims), f"Report: {result.report}", "")
