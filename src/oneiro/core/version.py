"""The package's version, for layers that may not import the package's own names."""

VERSION = "0.1.0"
