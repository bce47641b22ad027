"""Readers of boxes. Each format gives a `BoxList`, and `checking` turns that into labelled pictures."""
