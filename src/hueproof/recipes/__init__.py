"""Whole experiments, written with the public functions."""
