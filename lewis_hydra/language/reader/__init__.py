"""Read a language from a file as people save them, or say exactly why not."""

from lewis_hydra.language.reader.options import ReadOptions
from lewis_hydra.language.reader.read import Reading, read_language

__all__ = ["ReadOptions", "Reading", "read_language"]
