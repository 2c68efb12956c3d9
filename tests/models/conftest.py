from tests.models.toys import know  # noqa: F401
