"""The archive of cells, and the collector that fills it and sends lanes back to its states."""
