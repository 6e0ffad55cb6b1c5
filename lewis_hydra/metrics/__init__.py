"""Measure a language. `registry` lists the metrics, and `scores` applies them."""
