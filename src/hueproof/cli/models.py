import dataclasses

from hueproof.cli.options import Json
from hueproof.cli.output import say_json, say_table


def models(*, symmetry: str = "none", size: int | None = None, classes: int = 10, json: Json = False) -> None:
    """List the architectures, with their parameters and multiply-adds.

    Args:
        symmetry: Such as hue3.
        size: The input's side in px. By default 224 for architectures with a large stem, and 32 for the others.
        classes: Outputs of the head.
    """
    import torch

    from hueproof.models import cost, create_model
    from hueproof.models.cost import short_number
    from hueproof.models.registry import FAMILIES

    rows = []
    for name, family in FAMILIES.items():
        side = max(family.smallest_side, size or (224 if family.stem == "large" else 32))
        with torch.device("meta"):
            rows.append((name, family.summary, side, cost(create_model(name, classes, symmetry), side)))
    if json:
        say_json([{"name": name, "size": side, **dataclasses.asdict(price)} for name, _, side, price in rows])
        return
    cells = (
        [name, summary, str(side), *map(short_number, dataclasses.astuple(price))]
        for name, summary, side, price in rows
    )
    say_table(["name", "", "px", "parameters", "multiply-adds", "if dense"], cells, left=2)
