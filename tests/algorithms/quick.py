"""Smaller sizes for the algorithms whose defaults would make the registry-wide tests slow."""

QUICK = {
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
    }
}
