"""A regular package, so that a simulator that installs a `tests` of its own cannot take its place."""
