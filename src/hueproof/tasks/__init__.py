"""What differs between classifying, embedding, segmenting and detecting. Each task is one module."""

from hueproof.tasks.exam import Change, Exam, Illustration, unchanged
from hueproof.tasks.marks import Marks
from hueproof.tasks.registry import TASKS, task_of_labels, task_of_model
from hueproof.tasks.statistics import Interval
from hueproof.tasks.table import Table
from hueproof.tasks.task import AGREEMENT, ClassResult, Task

__all__ = [
    "AGREEMENT",
    "TASKS",
    "Change",
    "ClassResult",
    "Exam",
    "Illustration",
    "Interval",
    "Marks",
    "Table",
    "Task",
    "task_of_labels",
    "task_of_model",
    "unchanged",
]
