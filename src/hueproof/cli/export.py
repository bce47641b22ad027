from pathlib import Path

from hueproof.cli.options import NO_LOADING, Json, Loading, Model
from hueproof.cli.output import say, say_json


def export(model: Model, /, *, out: Path, json: Json = False, loading: Loading = NO_LOADING) -> None:
    """Write a model as one ONNX file, preprocessing included, or its colour map as a .cube file.

    Args:
        out: The new .onnx or .cube file. An ONNX file's input is sRGB (B, 3, H, W) in [0, 1], of any size.
    """
    import hueproof

    path = hueproof.export(loading.open(model), out)
    if json:
        say_json({"file": str(path)})
    else:
        say(f"Wrote {path}")
