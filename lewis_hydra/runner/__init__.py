"""Train one run: from the config that planning stored to a finished folder."""
