"""From a recipe to a run's folder: settings, the trainer, checkpoints, metrics, evaluation and evidence."""
