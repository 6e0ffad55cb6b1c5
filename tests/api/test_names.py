"""The package's public names, which are imported on first use."""

import lewis_hydra


def test_tab_completion_finds_the_public_names():
    assert {"train", "launch", "Sender", "__version__"} <= set(dir(lewis_hydra))
