"""Find the keys of a config that have no effect on its run.

A launch puts such a key back to what the recipe and the groups give, so that it makes no new run. A
rule here must therefore hold to the last bit, whatever the key's value.
tests/config/test_effects.py trains each one to check that.
"""

from collections.abc import Iterator

from lewis_hydra.config.schema import Config
from lewis_hydra.config.stages import keys_set_by, stages_of


def keys_without_effect(config: Config) -> dict[str, str]:
    """Give each key whose value changes nothing in this run, with the reason."""
    if not config.training.stages:
        return _in_one_stage(config)
    by_stage = [
        dict.fromkeys(keys_set_by(entry), "each stage has its own") | _in_one_stage(stage.config)
        for entry, stage in zip(config.training.stages, stages_of(config), strict=True)
    ]
    return {key: why for key, why in by_stage[0].items() if all(key in keys for keys in by_stage)}


def _in_one_stage(config: Config) -> dict[str, str]:
    """Do the same for one stage. Each rule gives some keys, parted by spaces, and a reason."""
    of_agents = [(keys, reason) for holds, keys, reason in _rules_of_agents(config) if holds]
    rules = (*_of_game(config), *_of_estimator(config), *_of_training(config), *of_agents)
    return {key: reason for keys, reason in rules for key in keys.split()}


def _of_game(config: Config) -> Iterator[tuple[str, str]]:
    game = config.game
    if not config.channel.length_cost:
        yield "channel.laziness", "it needs a channel.length_cost"
    if game.n_train == game.n_inputs:
        yield "game.test_candidates", "nothing is tested"
    if not game.has_features:
        yield "game.standardize", "the inputs have no features"
    if game.found and game.found["splits"]:
        yield "game.test_fraction game.validation_fraction", "the split comes with the data"


def _of_estimator(config: Config) -> Iterator[tuple[str, str]]:
    estimator = config.estimator
    if estimator.custom:
        yield "estimator.baseline", "estimator.custom takes its place"
    if estimator.name != "gumbel":
        keys = "estimator.temperature estimator.final_temperature estimator.anneal_steps"
        yield keys, "it needs estimator=gumbel"
    else:
        yield "estimator.baseline", "Gumbel has no baseline"
        if estimator.temperature == estimator.final_temperature:
            yield "estimator.anneal_steps", "the first temperature is the final one"
    if not estimator.is_leave_one_out:
        yield "estimator.cost_margin estimator.heat", "it needs estimator.baseline=leave_one_out"
    if not (estimator.is_leave_one_out and estimator.heat):
        yield "estimator.heat_length", "it needs estimator.heat above 0, with leave_one_out"
    if not config.can_deal_several_trials:
        why = (
            "it needs game=discrimination with game.distractors=fresh, and without "
            "game.shared_attributes or a Receiver, an encoder or a view of your own"
        )
        yield "estimator.trials_per_message", why


def _of_training(config: Config) -> Iterator[tuple[str, str]]:
    training, frozen = config.training, config.training.frozen or ()
    if (period := config.agent.reset_receiver_every) and period >= config.step_budget:
        yield "agent.reset_receiver_every", "the run ends before the first reset"
    if config.optimizer.custom:
        why = "optimizer.custom takes its own keywords, as in +optimizer.custom.weight_decay=0.1"
        yield "optimizer.name optimizer.beta1 optimizer.beta2 optimizer.weight_decay", why
    if config.optimizer.name == "sgd":
        yield "optimizer.beta2", "SGD has no second moment"
    if config.is_learner or "sender" in frozen:
        yield "optimizer.sender_lr", "Sender does not learn"
    if "receiver" in frozen:
        yield "optimizer.receiver_lr", "Receiver does not learn"
    if training.phase_patience is None:
        yield "optimizer.cold_factor training.give_up_below", "it needs a training.phase_patience"
    if not training.revisit:
        yield "training.revisit_memory", "it needs a training.revisit"
    if training.order == "random" and not training.max_epochs and training.eval_every:
        yield "training.epoch_repeats", "nothing in this run is counted in epochs"
    if config.population.generations == 1:
        why = "it needs population.generations above 1"
        yield "population.imitation_steps population.listening_steps", why


def _rules_of_agents(config: Config) -> list[tuple[bool, str, str]]:
    """List the rules for the agents' keys: whether each applies, its keys, and its reason."""
    agent = config.agent
    subclasses = agent.subclasses or ()  # these get our keys
    own_sender = config.is_learner or (bool(agent.sender) and "sender" not in subclasses)
    own_receiver = bool(agent.receiver) and "receiver" not in subclasses
    roles = {"sender": (agent.of_sender, own_sender), "receiver": (agent.of_receiver, own_receiver)}
    cells = {role: network.cell for role, (network, own) in roles.items() if not own}
    # The rate may follow the wider agent's width, even where that agent is not the built-in one.
    shapes = ["cell", "layers"] if config.optimizer.lr_width else ["cell", "layers", "hidden"]
    rules = [
        (own_sender, "agent.input_gain", "Sender is not the built-in one"),
        (
            cells.get("receiver") == "ffn",
            "agent.receiver_layers agent.receiver_embedding",
            "a feed-forward Receiver has one layer and no embedding",
        ),
        (
            not {"gru", "lstm"} & set(cells.values()),
            "agent.memory_bias agent.memory_spread",
            "it needs a built-in GRU or LSTM",
        ),
        ("transformer" not in cells.values(), "agent.heads", "it needs a Transformer"),
    ]
    for role in roles:
        keys = " ".join(f"agent.{role}_{name}" for name in (*shapes, "embedding"))
        rules.append((role not in cells, keys, f"{role.title()} is not the built-in one"))
    for name in ("cell", "layers", "hidden"):
        readers = cells if name in shapes else roles
        overruled = all(getattr(agent, f"{role}_{name}") for role in readers)
        rules.append((overruled, f"agent.{name}", f"each agent has its own {name}"))
    return rules
