"""`oneiro compare`: read many runs, rank them with intervals, and write tables, figures and a report.

Nothing here imports JAX.
"""
