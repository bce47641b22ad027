"""The tasks by name, and which one a model or a data set calls for."""

from hueproof.data import Pictures
from hueproof.models import Model
from hueproof.tasks.classification import Classification
from hueproof.tasks.detection import Detection
from hueproof.tasks.embedding import Embedding
from hueproof.tasks.multilabel import Multilabel
from hueproof.tasks.segmentation import Segmentation
from hueproof.tasks.task import Task

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Classification, Multilabel, Segmentation, Detection, Embedding)
}


def task_of_labels(pictures: Pictures) -> type[Task] | None:
    """The task that these pictures are labelled for, if any."""
    return next((task for task in TASKS.values() if task.classes_present(pictures) is not None), None)


def task_of_model(model: Model, pictures: Pictures) -> type[Task]:
    """Logits alone do not tell one label from several, so there the data decides."""
    if model.task == Classification.name and task_of_labels(pictures) is Multilabel:
        return Multilabel
    return TASKS[model.task]
