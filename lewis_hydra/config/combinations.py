"""Refuse keys that are each valid, but do not go together.

Each function below yields the error message for every clash that it finds.
"""

from collections.abc import Iterator
from math import prod

from lewis_hydra.config.parts import FEED_FORWARD
from lewis_hydra.config.schema import READING_KEYS, Config, PopulationConfig
from lewis_hydra.errors import UserError

MAX_COMPARED = 20_000  # inputs, each of which is compared with all the others


def check_combinations(config: Config) -> None:
    """Raise a UserError that names the first keys that clash."""
    for clashes in (_of_inputs, _of_task, _of_agents, _of_population, _of_training, _of_stages):
        for clash in clashes(config):
            raise UserError(clash)


def _of_inputs(config: Config) -> Iterator[str]:
    game = config.game
    if game.found:
        source = "game.data" if game.data else "game.task"
        grid_only = {"sample": game.sample, "values": game.values}
        yield from (f"game.{k} cannot be combined with {source}" for k, v in grid_only.items() if v)
        if game.split == "released":
            yield f"game.split=released cannot be combined with {source}"
    for key in READING_KEYS if game.data is None else ():
        if getattr(game, key) is not None:
            yield f"game.{key} says how game.data is read, and there is no game.data"
    if game.sample is not None:
        if game.split == "released":
            yield "game.sample cannot be combined with game.split=released"
        if game.sample > prod(game.sizes):
            yield f"game.sample={game.sample} exceeds the number of possible inputs"
        if game.n_train < max(game.sizes):
            yield f"game.sample={game.sample} is too few to train on every value"
    if game.each_input_is_a_value and (game.n_test or game.n_validation or game.split != "text"):
        yield (
            "with a single attribute, an input that is kept out of training could not be known: "
            "leave game.split, game.test_fraction and game.validation_fraction alone"
        )


def _of_task(config: Config) -> Iterator[str]:
    game, channel = config.game, config.channel
    if game.task is not None and game.name != "reconstruction":
        yield f"game.task cannot be combined with game.name={game.name}"
    if game.kind != "discrimination":
        if game.candidates or game.test_candidates or game.distractors != "fresh":
            yield "game.candidates, .test_candidates and .distractors need game=discrimination"
    elif game.candidates is None:
        yield "game.name=discrimination needs game.candidates"
    elif game.distractors == "batch" and game.candidates > config.batch_size:
        yield (
            f"game.distractors=batch cannot find game.candidates={game.candidates} in a "
            f"training.batch_size of {config.batch_size}"
        )
    if (shared := game.shared_attributes) is not None:
        if game.kind != "discrimination" or game.distractors != "fresh":
            yield "game.shared_attributes needs game=discrimination, with game.distractors=fresh"
        if shared > len(game.sizes) - (not game.has_features):
            yield f"game.shared_attributes={shared} is too many for {len(game.sizes)} attributes"
        if game.n_inputs > MAX_COMPARED:
            yield f"game.shared_attributes takes up to {MAX_COMPARED:,} inputs"
    if game.kind == "reconstruction" and not game.sizes:
        yield (
            "game.data has no attributes to reconstruct: add game=discrimination, or name "
            "columns of categories with game.attributes"
        )
    if not channel.variable and (channel.length_cost or channel.laziness):
        yield "channel.length_cost and channel.laziness need channel=variable"


def _of_agents(config: Config) -> Iterator[str]:
    agent, learner = config.agent, config.is_learner
    for key in ("sender", "sender_from") if learner else ():
        if getattr(agent, key) is not None:
            yield f"agent.{key} cannot be combined with parent or language, which stand for Sender"
    if config.parent is not None and config.language is not None:
        yield "parent cannot be combined with language: each gives the language to learn"
    sees = {"sender": not learner, "receiver": config.game.kind == "discrimination"}
    for role in (role for role, seen in sees.items() if seen):
        ours = getattr(agent, role) is None or role in (agent.subclasses or ())
        if agent.encoder is not None and not ours:
            yield f"agent.encoder is for our agents and their subclasses, unlike your agent.{role}"
        if agent.encoder is None and ours and config.game.image_shape:
            yield "game.data holds images, which need +agent.encoder._target_=module.Class"
    view = config.game.view if config.parent is None else None  # a parent's comes with its game
    for key, spec in ("agent.encoder", agent.encoder), ("game.view", view):
        if spec is not None and not any(sees.values()):
            yield f"{key} has no use here: with parent or language, no agent sees an input"
    built_in = {} if learner or agent.sender is not None else {"sender": agent.of_sender}
    if built_in and agent.of_sender.cell == FEED_FORWARD:
        key = "agent.sender_cell" if agent.sender_cell else "agent.cell"
        yield f"{key}=ffn is a Receiver only: use agent.receiver_cell, a parent or an agent.sender"
    built_in |= {} if agent.receiver is not None else {"receiver": agent.of_receiver}
    for role, (cell, hidden, _) in built_in.items():
        if cell == "transformer" and hidden % agent.heads:
            key = f"{role}_hidden" if getattr(agent, f"{role}_hidden") else "hidden"
            yield f"agent.{key}={hidden} must be a multiple of agent.heads={agent.heads}"
    if agent.impatient and (agent.receiver is not None or agent.of_receiver.cell == FEED_FORWARD):
        yield "agent.impatient cannot be combined with agent.receiver or the cell ffn"


def _of_population(config: Config) -> Iterator[str]:
    population = config.population
    if config.is_learner and population != PopulationConfig():
        yield "population.* cannot be combined with parent or language, which train one pair"
    for role in ("sender", "receiver"):
        speeds, count = getattr(population, f"{role}_speeds"), getattr(population, f"{role}s")
        if speeds is not None and len(speeds) != count:
            yield f"population.{role}_speeds needs a speed for each of population.{role}s={count}"


def _of_training(config: Config) -> Iterator[str]:
    estimator, training = config.estimator, config.training
    if estimator.is_leave_one_out and estimator.messages_per_input < 2:
        yield "estimator.baseline=leave_one_out needs estimator.messages_per_input >= 2"
    if estimator.name == "gumbel" and estimator.custom is not None:
        yield "estimator.custom cannot be combined with estimator=gumbel, whose place it takes"
    if estimator.name == "gumbel" and estimator.reward != "loss":
        yield "estimator.reward=accuracy has no gradient, and so needs REINFORCE and not Gumbel"
    if not estimator.hard and estimator.name != "gumbel":
        yield "estimator.hard=false needs estimator=gumbel"
    if "lr" in (config.optimizer.custom or ()):
        yield "optimizer.custom.lr would be overruled: set optimizer.lr"
    if estimator.custom is not None and "estimator" in (config.methods or ()):
        yield "methods.estimator needs another name, since loss_estimator is estimator.custom's"
    if training.max_steps is None and training.max_epochs is None:
        yield "training.max_steps and training.max_epochs cannot both be null"
    if training.revisit and training.order != "random":
        yield "training.revisit needs training.order=random"


def _of_stages(config: Config) -> Iterator[str]:
    training = config.training
    for key in ("stages", "frozen") if config.population.generations > 1 else ():
        if getattr(training, key):
            yield f"training.{key} cannot be combined with population.generations above 1"
    if "receiver" in (training.frozen or ()) and config.agent.reset_receiver_every:
        yield "agent.reset_receiver_every cannot be combined with training.frozen=[receiver]"
    for stage in (training.stages or ()) if config.is_learner else ():
        if "imitate" in stage or "sender" in stage.get("renew", ()):
            yield "with parent or language, no stage can `imitate`, or `renew` Sender"
        if any(key.startswith("estimator.") for key in stage):
            yield "with parent or language, no stage can set estimator.*, since Sender is fixed"
    for role in training.stages[0].get("renew", ()) if training.stages else ():
        if getattr(config.agent, f"{role}_from"):
            yield f"agent.{role}_from would be lost, since the first stage has `renew`"
    if config.methods and training.stages and all("imitate" in stage for stage in training.stages):
        yield "methods act only in play, and every one of training.stages has `imitate`"
