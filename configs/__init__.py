"""Shipped cubes, rigs, trainer settings and policies."""
