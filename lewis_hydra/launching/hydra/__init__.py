"""Turn a command's overrides, such as `game.i_val=4,10`, into configs, with Hydra.

command.py reads the overrides, and composition.py has Hydra compose a config for them. axes.py
finds what is swept, and expansion.py multiplies that into the requested runs.
"""
