"""Check a machine, or a cluster's node, before a long sweep."""

from typing import NamedTuple

OK = "ok"
WARNING = "warning"
FAILED = "FAILED"


class Check(NamedTuple):
    """The result of one check, which `lewis-hydra doctor` prints as a line."""

    verdict: str
    subject: str
    text: str  # unless all is well, it says what to do
