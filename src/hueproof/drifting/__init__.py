"""Measuring how one set of pictures differs from another. It needs neither a model nor labels."""

from hueproof.drifting.drift import Drift, measure_drift

__all__ = ["Drift", "measure_drift"]
