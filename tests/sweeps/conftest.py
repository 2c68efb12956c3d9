from tests.runs.fixtures import toy_algorithm  # noqa: F401
