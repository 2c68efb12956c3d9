"""Smaller sizes for the algorithms whose defaults would make the registry-wide tests slow."""

from oneiro.core.registry import ALGORITHMS

# Read while collecting, before any test registers its own.
ONLINE = [name for name in ALGORITHMS.names() if not getattr(ALGORITHMS[name], "needs_data", False)]
OFFLINE = [name for name in ALGORITHMS.names() if hasattr(ALGORITHMS[name], "offline")]

QUICK = {
    "bc": {"hidden": [32, 32], "chunk": 2, "batch_size": 32},
    "dreamer-v3": {
        "lanes": 16,
        "units": 32,
        "recurrent_units": 32,
        "batch_size": 8,
        "sequence_length": 8,
        "horizon": 5,
        "train_ratio": 3,
        "learning_rate": {"start": 5e-3, "end": 5e-4},
        "actor_learning_rate": 1e-3,
        "warmup_updates": 20,
        "capacity": 3000,
    },
}
