"""Small pure functions and values: returns, action distributions, running moments, schedules,
statistics, and the placing of arrays on devices.
"""
