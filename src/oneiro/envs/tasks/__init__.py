"""Tasks: signals, events, outcomes, rewards, action tables and levels, laid over any environment.

`referee.py` holds the rules, once. `single.py`, `vector.py` and `compiled.py` apply them to each kind of environment.
"""
