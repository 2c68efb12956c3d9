"""Leave an interpreter nothing of oneiro's installation but NumPy, as in a simulator's own."""

import sys

sys.modules.update(dict.fromkeys(["oneiro", "gymnasium", "cloudpickle", "jax", "pydantic"]))
