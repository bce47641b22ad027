"""Summaries of right and wrong answers."""

import numpy as np


def confusions(labels: np.ndarray, predictions: np.ndarray) -> list[list[int]]:
    """Rows of (true class, predicted class, count). Unlike a matrix, they stay small for thousands of classes."""
    pairs, counts = np.unique(np.stack([labels, predictions], 1), axis=0, return_counts=True)
    return np.column_stack([pairs, counts]).tolist()


def calibration_error(confidence: np.ndarray, hits: np.ndarray, bins: int = 15) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    index = np.clip(np.ceil(confidence * bins).astype(int) - 1, 0, bins - 1)
    return float(np.abs(np.bincount(index, confidence - hits, bins)).sum() / len(hits))
