from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hueproof.cli.options import NO_LOADING, Device, Json, Loading, Model
from hueproof.cli.output import note, percent, say_json, say_table
from hueproof.cli.reading import NO_READING, Reading

if TYPE_CHECKING:
    from hueproof.tasks.predictions import Answer


def predict(
    model: Model,
    images: list[Path],
    /,
    *,
    top: int = 1,
    threshold: float | None = None,
    out: Path | None = None,
    device: Device = None,
    json: Json = False,
    loading: Loading = NO_LOADING,
    reading: Reading = NO_READING,
) -> None:
    """Tell the class, the labels, the boxes or the mask of each picture.

    Args:
        images: Pictures, folders of them, or a table that lists them.
        top: How many classes a classifier gives for each picture.
        threshold: The score from which a box, or one of several labels, counts. By default 0.5.
        out: A folder for the answers as JSON and CSV, for masks, and for the pictures with their answers drawn on.
    """
    import hueproof

    is_one_set = len(images) == 1 and images[0].expanduser().exists()
    dataset = reading.open_pictures(images[0] if is_one_set else images)
    answers = hueproof.predict(loading.open(model), dataset, top=top, threshold=threshold, out=out, device=device)
    if json:
        say_json([answer.to_json() for answer in answers])
    else:
        say_table(["picture", *answers[0].columns], _lines(answers), left=2)
    if out is not None:
        note(f"Wrote {out}")


def _lines(answers: Sequence[Answer]) -> Iterator[list[str]]:
    for answer in answers:
        rows = [[name, percent(share), *(f"{side:.0f}" for side in box)] for name, share, *box in answer.rows()]
        nothing = ["(nothing)", *[""] * (len(answer.columns) - 1)]
        for number, row in enumerate(rows or [nothing]):
            yield ["" if number else answer.picture, *row]
