import dataclasses
from pathlib import Path

from hueproof.cli.options import NO_LOADING, Json, Loading, Model
from hueproof.cli.output import say_json, say_table


def predict(
    model: Model, images: list[Path], /, *, top: int = 1, json: Json = False, loading: Loading = NO_LOADING
) -> None:
    """Classify pictures.

    Args:
        images: Pictures, or folders of them.
        top: How many classes to give for each picture.
    """
    import hueproof

    dataset = hueproof.load_data(images)
    predictions = hueproof.predict(loading.open(model), dataset, top=top)
    if json:
        say_json([dataclasses.asdict(prediction) for prediction in predictions])
        return
    rows = (
        [each.picture if not rank else "", name, f"{p:.1%}"]
        for each in predictions
        for rank, (name, p) in enumerate(each.top)
    )
    say_table(["picture", "class", "probability"], rows, left=2)
