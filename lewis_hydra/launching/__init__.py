"""Turn a command into finished runs. Start with launch.py, which has the steps of one launch."""
