import dataclasses
from pathlib import Path

from hueproof.cli.options import Json
from hueproof.cli.output import percent, say_json, say_table


def compare(runs: list[Path], /, *, json: Json = False) -> None:
    """Tabulate the size, cost, accuracy and speed of training runs.

    Args:
        runs: Folders that train or pretrain wrote.
    """
    import hueproof
    from hueproof.models.cost import short_number

    summaries = hueproof.compare(runs)
    if json:
        say_json([dataclasses.asdict(summary) for summary in summaries])
        return
    header = [
        "run",
        "model",
        "symmetry",
        "parameters",
        "multiply-adds",
        "train",
        "validation",
        "test",
        "training",
        "a picture",
    ]
    rows = (
        [
            *(x.run, x.model, x.symmetry, short_number(x.parameters), short_number(x.multiply_adds)),
            *map(percent, (x.train_accuracy, x.validation_accuracy, x.test_accuracy)),
            *(f"{x.training_seconds:.0f} s", f"{x.inference_ms:.2f} ms"),
        ]
        for x in summaries
    )
    say_table(header, rows, left=3)
