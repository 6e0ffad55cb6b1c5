"""Submit an array of jobs, through submitit."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence

from lewis_hydra.errors import UserError
from lewis_hydra.launching.slurm.request import SCRIPT_KEYS, JobRequest, Options
from lewis_hydra.store import Store
from lewis_hydra.store.code import copy_package

# These variables describe the job or process that launches. In a new job, srun would obey them.
_LAUNCHER_VARIABLES = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", "CUDA_VISIBLE_", "WANDB_SERVICE")
_SITE_VARIABLES = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_EXPORT_ENV", "SLURM_HINT")
# An SBATCH_ variable beats a line of the script. Most are named after their option, but not these.
_ALWAYS_SET = "TIMELIMIT SIGNAL REQUEUE NO_REQUEUE OUTPUT ERROR OPEN_MODE ARRAY_INX WAIT"
_SBATCH_VARIABLES = {
    "mem": "MEM_PER_NODE MEM_PER_CPU MEM_PER_GPU",
    "gpus": "GPUS GPUS_PER_NODE GPUS_PER_TASK",
}


def require_slurm() -> None:
    for command in ("sbatch", "srun"):
        if shutil.which(command) is None:
            raise UserError(f"{command} was not found: hydra/launcher=slurm needs a SLURM cluster")


def submit_array(
    jobs: Sequence[Callable[[], object]], store: Store, request: JobRequest
) -> list[tuple[str, str]]:
    """Submit jobs that run a snapshot of this package. Return each one's id and log file."""
    from unittest.mock import patch

    import submitit

    keys = request.keys
    options = dict(request.options)
    path = shlex.quote(str(copy_package(store))) + '"${PYTHONPATH:+:$PYTHONPATH}"'
    # -P keeps the working directory, which may be the checkout, off the import path.
    python = f"env PYTHONPATH={path} {keys.python or shlex.quote(sys.executable)} -P"
    # Under SLURM_EXPORT_ENV=NONE, which Open OnDemand sets, srun would not even pass on PATH.
    srun_args = ["--export=ALL"]
    if keys.use_srun is False:  # there is no job step, so the warning goes to the script
        options["signal"] = f"B:USR2@{keys.signal_delay_s}"
        python = f"exec {python}"
    elif "cpus_per_task" in options:  # from 22.05 to 23.02, srun does not inherit it
        srun_args.append(f"--cpus-per-task={options['cpus_per_task']}")
    # `Job` bounds its requeues by their progress, and not by their number.
    executor = submitit.SlurmExecutor(keys.submitit_folder, max_num_timeout=10**6, python=python)
    executor.update_parameters(
        **{key: getattr(keys, key) for key in SCRIPT_KEYS},
        time=options["time"],
        use_srun=keys.use_srun is not False,
        srun_args=srun_args + (keys.srun_args or []),
        wckey=None,  # or it is "submitit", which a site may reject
        additional_parameters=options,
    )
    try:
        with (
            patch.dict(os.environ, _environment(options), clear=True),
            # A subclass would not do: submitit makes its own executor for an array.
            patch.object(
                type(executor), "_get_job_id_from_submission_command", staticmethod(_job_id)
            ),
        ):
            accepted = executor.submit_array(jobs)
    except submitit.core.utils.FailedJobError as error:
        raise UserError(f"sbatch refused: {str(error).strip()}") from None
    log = "stdout" if keys.stderr_to_stdout else "stderr"
    return [(job.job_id, str(getattr(job.paths, log))) for job in accepted]


def _job_id(printed: str) -> str:
    """Find the job's id in what sbatch printed, which a site may have made `ID` or `ID;CLUSTER`."""
    for pattern in (r"Submitted batch job (\d+)", r"^\s*(\d+)(?:;\S+)?\s*$", r"job (\d+)"):
        if found := re.search(pattern, printed, re.M):
            return found[1]
    raise UserError(f"sbatch named no job, so look for it with `squeue`. It printed: {printed}")


def _environment(options: Options) -> dict[str, str]:
    """Return our variables, less those that would mislead the job or overrule these options."""
    suffixes = [_SBATCH_VARIABLES.get(o.partition("_")[0], o.upper()) for o in options]
    overruling = {f"SBATCH_{name}" for name in " ".join([_ALWAYS_SET, *suffixes]).split()}
    return {
        name: value
        for name, value in os.environ.items()
        if name not in overruling
        and (name.startswith(_SITE_VARIABLES) or not name.startswith(_LAUNCHER_VARIABLES))
    }
