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

    sides = {}
    costs = {}
    for name, family in FAMILIES.items():
        sides[name] = max(family.smallest_side, size or (224 if family.stem == "large" else 32))
        with torch.device("meta"):
            costs[name] = dataclasses.asdict(cost(create_model(name, classes, symmetry), sides[name]))
    if json:
        say_json([{"name": name, "size": sides[name], **costs[name]} for name in FAMILIES])
        return
    rows = (
        [name, family.summary, str(sides[name]), *map(short_number, costs[name].values())]
        for name, family in FAMILIES.items()
    )
    say_table(["name", "", "px", "parameters", "multiply-adds", "if dense"], rows, left=2)
