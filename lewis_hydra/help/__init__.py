"""Lay out what each key, column and command means, for the help at the prompt and the reference.

Each text stands beside what it explains. Nothing that plans or trains imports this package.
"""
