"""Connect a search's sweeper to `lewis_hydra.launching.search`.

Hydra loads launchers only from this namespace. It imports the namespace into every Hydra program,
so nothing of lewis_hydra is imported here.
"""

from collections.abc import Sequence
from typing import Any

from hydra.plugins.launcher import Launcher


class BatchLauncher(Launcher):
    """Hands a sweeper's whole batch of trials to the task function, which plans them together."""

    def setup(self, *, task_function: Any, **_: Any) -> None:
        self.run_batch = task_function

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Any:
        return self.run_batch(job_overrides)
