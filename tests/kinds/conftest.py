import pytest


@pytest.fixture
def allocations(build):
    return build("allocations", "-rdynamic", compiler="g++")
