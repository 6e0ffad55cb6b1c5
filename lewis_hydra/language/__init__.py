"""A language as arrays, its metrics, and its files."""

from lewis_hydra.language.arrays import Language

__all__ = ["Language"]
