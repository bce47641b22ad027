import dataclasses
from pathlib import Path

from hueproof.cli.options import Device, Json
from hueproof.cli.output import percent, say_json, say_table


def compare(runs: list[Path], /, *, device: Device = None, json: Json = False) -> None:
    """Tabulate the size, cost, scores and speed of training runs.

    Args:
        runs: Folders that train or pretrain wrote.
    """
    import hueproof
    from hueproof.models.cost import short_number

    summaries = hueproof.compare(runs, device=device)
    if json:
        say_json([dataclasses.asdict(summary) for summary in summaries])
        return
    splits = ("train", "validation", "test")
    texts = ["run", "model", "symmetry", "against", "metric"]
    rows = (
        [
            summary.run,
            summary.model,
            summary.symmetry,
            summary.against or "-",
            summary.metric,
            *(percent(summary.scores.get(split)) for split in splits),
            short_number(summary.parameters),
            short_number(summary.multiply_adds),
            f"{summary.training_seconds:.0f} s",
            f"{summary.inference_ms:.2f} ms",
        ]
        for summary in summaries
    )
    say_table([*texts, *splits, "parameters", "multiply-adds", "training", "a picture"], rows, left=len(texts))
