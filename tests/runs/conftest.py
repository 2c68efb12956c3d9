from tests.runs.fixtures import original, run, toy_algorithm  # noqa: F401
