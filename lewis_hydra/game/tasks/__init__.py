"""What the agents play for. `config/kinds.py` lists the tasks."""
