"""Telling the colours of objects. `hueproof.colors` is its public face."""
