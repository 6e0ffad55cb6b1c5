"""Keep runs as plain files that are safe on NFS. docs/reference/store.md has the format."""

from lewis_hydra.store.folder import RunFolder
from lewis_hydra.store.root import Store

__all__ = ["RunFolder", "Store"]
