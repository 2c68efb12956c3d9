"""Dreamer 4: its settings, the networks that they build, the losses on recordings, and the stages that descend them."""
