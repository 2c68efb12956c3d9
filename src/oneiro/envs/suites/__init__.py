"""Adapters that turn other packages' simulators into Gymnasium environments. Each is an extra, imported on use."""
