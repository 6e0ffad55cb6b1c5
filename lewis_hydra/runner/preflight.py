"""Choose the runs of a launch that are tried before any is queued: one for each kind of game."""

from typing import Any

from lewis_hydra.config import Config
from lewis_hydra.config.keys import with_values
from lewis_hydra.config.parts import user_classes
from lewis_hydra.store import Store
from lewis_hydra.user_code.opened import as_planned, pinned_files


def try_own_code(configs: list[Config], store: Store) -> None:
    """Try the user's classes, metrics and starting weights. Each run checks its agents again."""
    trainings: dict[str, Config] = {}
    metrics: dict[str, Config] = {}
    for config in configs:
        game = config.game
        agent = config.agent
        kind = (game.task_kind, game.data, game.task, config.channel.variable)
        classes = {k: v for k, v in user_classes(config).items() if not k.startswith("metrics.")}
        # Starting weights and resembling distractors fit some sizes and not others.
        sized = agent.sender_from or agent.receiver_from or game.shared_attributes is not None
        if classes or sized:
            several = config.population.senders * config.population.receivers > 1
            sizes = (game, config.channel, agent, config.population) if sized else ()
            trainings.setdefault(repr((kind, classes, config.is_learner, several, sizes)), config)
        if config.metrics.extra:
            metrics.setdefault(repr((kind, config.metrics.extra)), config)
    for config in trainings.values():
        from lewis_hydra.runner.trial_run import try_training  # torch only when it is needed

        with as_planned(pinned_files(config, store)):
            try_training(config, store)
    for config in metrics.values():
        from lewis_hydra.user_code.metrics import try_metrics  # and so NumPy

        with as_planned(pinned_files(config, store)):
            try_metrics(config, store)


def keys_of_dialogue(config: Config, store: Store) -> dict[str, Any]:
    """Try a user's dialogue, and return the keys that it settles."""
    from lewis_hydra.runner.trial_run import try_dialogue

    with as_planned(pinned_files(config, store)):
        return try_dialogue(config, store)


def rehearse(config: Config, store: Store) -> None:
    """Try a run's classes on a small batch, so that the files that they open can be seen."""
    rows = min(config.batch_size, max(8, config.game.candidates or 0))
    try_own_code([with_values(config, {"training.batch_size": rows, "device": "cpu"})], store)
