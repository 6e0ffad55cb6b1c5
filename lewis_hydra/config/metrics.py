"""The keys under `metrics`."""

from dataclasses import dataclass
from typing import Any

from lewis_hydra.config.keys import MANY, operational, operational_collection


@dataclass
class MetricsConfig:
    """What is measured of the language, and how often. Every run gets topsim, posdis, bosdis,
    `message_entropy` and `distinct_messages`. A launch also gives its finished runs the metrics
    that they lack. docs/reference/columns.md defines each metric.
    """

    every: int = operational(500, range=(1, MANY))
    """The most steps between the metrics that are logged during training. They are also logged
    whenever the steps have grown by 30%, and they wait for the next evaluation.

    Until the end, topsim takes at most 1,000 inputs. A run that is finished or queued keeps the
    value that it had, and the launch warns of that.
    """

    extra: dict[str, Any] = operational_collection(dict, names="classes")
    """Your own metrics, each as `+metrics.extra.NAME._target_=module.function`. The function takes
    integer arrays `inputs` [n, i_att] and `messages` [n, c_len], and returns a number or None. That
    becomes the column `metric_NAME`. A message that has ended is padded with -1, and where there
    are no attributes, `inputs` holds the features.

    Keep metrics in another file than your agents, or editing one would make new runs. If you have
    edited a metric, a launch scores its own finished runs again, and drops their old curves. Other
    runs keep their values, in a column of their own.
    """

    more: Any = operational(None, items=str)
    """More of our metrics, beyond the usual five. Give a list such as
    `'metrics.more=[ami,harris]'`, or `all`. `harris` stands for the four metrics of that name, and
    `length` for `mean_length`, `mean_length_weighted` and `abbreviation_p`, which a run with
    `channel=variable` always has. Each metric becomes a column under its own name.
    """
