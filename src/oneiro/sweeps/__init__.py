"""Many runs from one command: grids and searches, on local workers or on a Ray cluster.

Only `work.py` and `vetting.py` import JAX, and only workers import those.
"""
