"""`boundaries detect` and `boundaries score`, with their pages."""

from pathlib import Path
from typing import Any

from hueproof.boundaries import BoundaryScore, score
from hueproof.boundaries.detectors import Detector
from hueproof.boundaries.map_writing import FOLDER_KIND, MapPlan, PictureFiles
from hueproof.files import PathLike
from hueproof.outputs import output_folder
from hueproof.reporting.boundaries import MOST_PICTURES, write_score_page, write_stages_page


def detect_with_page(
    images: PictureFiles, out: PathLike, method: str, *, space: str, model: PathLike | None, device: str | None
) -> tuple[dict[Path, Path], Path]:
    """What `detect_files` returns, and the path of a page that shows the stages of the first pictures."""
    detector = Detector.of(method, space, model, device)
    plan = MapPlan.of(images)
    shown = range(min(len(plan.names), MOST_PICTURES))
    with output_folder(out, FOLDER_KIND, [*plan.inputs, model], keep=True) as stage:
        plan.write(detector, stage)
        pictures = ((Path(plan.pictures.name(position)).name, plan.picture(position)) for position in shown)
        page = write_stages_page(pictures, stage, space=space, model=model)
    return plan.targets(out), Path(out).expanduser() / page.name


def score_with_page(maps: PathLike, truth: PathLike, out: PathLike, **options: Any) -> tuple[BoundaryScore, Path]:
    """What `score` returns, and the path of its page."""
    # `out` may be the folder that `detect` wrote. Its maps are kept, and a page cannot take a map's name.
    with output_folder(out, FOLDER_KIND, [truth], keep=True) as stage:
        result = score(maps, truth, **options)
        page = write_score_page(result, stage)
    return result, Path(out).expanduser() / page.name
