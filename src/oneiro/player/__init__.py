"""`oneiro play`: a web server, a process for each viewer that steps a run's world and its dream, and the page."""
