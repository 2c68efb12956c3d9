"""Experience that is kept: the replay, datasets in every format, and the batches that are trained on."""
