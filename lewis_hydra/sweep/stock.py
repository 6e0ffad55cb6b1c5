"""Send a plan through a Hydra launcher other than ours, such as submitit_slurm."""

from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from omegaconf import DictConfig

from lewis_hydra.errors import UserError
from lewis_hydra.store.owners import heartbeat
from lewis_hydra.sweep.cluster import Options, make_jobs, make_packs, max_array_size
from lewis_hydra.sweep.plan import Plan

MAX_JOBS = 200
JOB_KEY = "packed_job"  # tells the task function that it is one of these jobs


def launch(plan: Plan, options: Options, config: DictConfig, **context: Any) -> None:
    """Blocks until the jobs end. Each gets the name of a pack, and reads frozen configs."""
    if "hydra_submitit_launcher" not in options["_target_"]:
        raise UserError("hydra/launcher must be slurm, submitit_slurm, submitit_local or basic")
    if options["_target_"].endswith("LocalLauncher"):
        # It starts all jobs at once, so one job runs a pool, which is bounded.
        packs = [plan.to_run]
    else:
        packs = make_packs(plan.to_run, options, config.workers, min(MAX_JOBS, max_array_size()))
    jobs = make_jobs(plan.store, packs, config.workers, options.get("max_num_timeout", 0))
    if not jobs:
        return
    launcher = Plugins.instance().instantiate_launcher(config=config, **context)
    outputs = QuotedString(str(plan.store.root), Quote.single).with_quotes()
    overrides = [[f"outputs={outputs}", f"+{JOB_KEY}={job.name}"] for job in jobs]
    with heartbeat(*(job.owner for job in jobs)):
        try:
            for returned in launcher.launch(overrides, initial_job_idx=0):
                _ = returned.return_value  # raises what the job raised
        except RuntimeError as error:  # all of submitit's errors
            raise UserError(f"the launcher failed: {error}") from None
