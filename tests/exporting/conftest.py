from tests.cli.conftest import houses

__all__ = ["houses"]
