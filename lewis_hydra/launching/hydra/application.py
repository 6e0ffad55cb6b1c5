"""Do around a launch what Hydra does around any program: callbacks, logging and environment."""

import logging
from collections.abc import Callable
from typing import TypeVar, cast

from hydra.core.utils import JobStatus, configure_log, env_override, run_job
from hydra.types import HydraContext

from lewis_hydra.launching.hydra.composition import Composer
from lewis_hydra.launching.hydra.private import Callbacks

log = logging.getLogger(__name__)

T = TypeVar("T")

_HYDRA_FOLDERS = {"run": ".", "sweep": "${outputs}/jobs"}  # as conf/config.yaml has them


def run_as_hydra_application(composer: Composer, work: Callable[[], T]) -> T:
    config = composer.master
    command = composer.command
    hydra = config.hydra
    for kind, usual in _HYDRA_FOLDERS.items():
        if hydra[kind]._get_node("dir")._value() != usual and not hydra.job.chdir:
            log.warning("runs are not stored in hydra.%s.dir: outputs=FOLDER says where", kind)
    if command.from_shell:
        configure_log(hydra.hydra_logging, hydra.verbose)
    callbacks = Callbacks(config)
    if composer.multirun:
        callbacks.on_multirun_start(config, config_name=command.config_name)
        with env_override(hydra.job.env_set):
            result = work()
        callbacks.on_multirun_end(config, config_name=command.config_name)
        return result

    callbacks.on_run_start(config, config_name=command.config_name)
    context = HydraContext(composer.loader, callbacks)
    job = run_job(lambda _: work(), config, "hydra.run.dir", None, context, command.from_shell)
    callbacks.on_run_end(config, config_name=command.config_name, job_return=job)
    if job.status != JobStatus.COMPLETED:
        raise job._return_value  # `return_value` would first print "Error executing job"
    return cast(T, job.return_value)
