"""Corrections to how runs are trained or scored, which give the runs that they touch new ids.

Planning lists a run's corrections in its key `corrections`. A run that an earlier release stored
lacks them, so it is neither taken for the corrected run nor pooled with it.
"""

from math import inf

from lewis_hydra.config.schema import Config


def corrections_for(config: Config) -> list[str] | None:
    """Name the corrections that change what this run computes. CHANGELOG.md describes each."""
    training = config.training
    population = config.population
    phases = training.phase_patience is not None
    stops_early = training.stop_acc < 1 or training.patience or (phases and training.give_up_below)
    agent = config.agent
    several_trials = config.can_deal_several_trials and config.estimator.trials_per_message > 1
    views_each_slot = agent.receiver and config.game.view
    sees_one_hot = not (config.game.has_features or config.is_learner)
    # The released split trains on no input with the value 0.
    fewest_values = min(config.game.sizes, default=inf) - (config.game.split == "released")
    applies = {
        "resets": config.agent.reset_receiver_every and stops_early,
        "length": config.channel.length_cost and stops_early and not config.is_learner,
        "listening": population.generations > 1 and population.listening_steps,
        "noise": config.channel.noise and phases and config.estimator.messages_per_input > 1,
        "trials": config.game.task_kind.has_candidates,
        "own_trials": config.users_code_meets_candidates and (several_trials or views_each_slot),
        "encoder_scale": agent.encoder and agent.input_gain and sees_one_hot,
        "topsim_units": config.game.has_features and config.game.standardize,
        "constant_attribute": fewest_values == 1,
    }
    return [name for name, applied in applies.items() if applied] or None
