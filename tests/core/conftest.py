import pytest

from tests.core.paths import PATHS


@pytest.fixture(params=PATHS)
def path(request):
    """Each way to run core."""
    return request.param
