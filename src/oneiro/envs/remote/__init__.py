"""Simulators in other processes and other interpreters. `far/` holds the code that is sent there."""
