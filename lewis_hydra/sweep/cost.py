"""A rough cost for each run: enough to order runs, pack jobs and warn of hours ahead."""

from lewis_hydra.config import Config

# The CPU figures are those of a 2 GHz Skylake Xeon, in fp32. The GPU's are guesses.
_CPU_FLOPS, _CPU_SECONDS_PER_SYMBOL, _CPU_SECONDS_PER_UNIT = 65e9, 5e-4, 2e-8
_GPU_FLOPS, _GPU_SECONDS_PER_SYMBOL = 30e12, 1e-4
_SECONDS_PER_RUN = 0.5
_TYPICAL_STEPS = 5500  # to convergence on 10,000 inputs, in the published runs


def expected_steps(config: Config) -> int:
    return min(config.step_budget, round(_TYPICAL_STEPS * (config.game.n_inputs / 1e4) ** 0.3))


def expected_seconds(config: Config, *, gpu: bool = False) -> float:
    """On one core, or on one GPU."""
    agent, c_len = config.agent, config.channel.c_len
    rows = config.batch_size * config.estimator.messages_per_input
    recurrent = (4 if agent.cell == "lstm" else 3) * agent.hidden**2 * (2 * agent.layers - 1)
    heads = agent.hidden * (c_len * config.channel.c_voc + config.game.i_att * config.game.i_val)
    flops = 6 * rows * ((1 if config.parent else 2) * c_len * recurrent + heads)
    if gpu:
        step = flops / _GPU_FLOPS + c_len * _GPU_SECONDS_PER_SYMBOL
    else:  # shared prefixes save at least half
        step = flops / 2 / _CPU_FLOPS + (c_len + 2) * _CPU_SECONDS_PER_SYMBOL
        units = agent.hidden * agent.layers + config.channel.c_voc  # gates and softmax
        step += rows * c_len * units * _CPU_SECONDS_PER_UNIT
    return _SECONDS_PER_RUN + step * expected_steps(config)
