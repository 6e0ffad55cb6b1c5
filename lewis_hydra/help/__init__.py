"""What each key, column and command means, for the help at the prompt and for the reference.

The texts are in the TOML files here. The modules join them with what the code says, such as
defaults and ranges. Nothing that plans or trains imports this package.
"""
