"""Turn the words of a command into configs, with Hydra.

An override is one word, such as `game.i_val=4,10`. command.py reads the words, composition.py has
Hydra compose a config for them, and expansion.py multiplies that into the requested runs.
"""
