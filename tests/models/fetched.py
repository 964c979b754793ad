"""Models from the cache that bench/models.py fills."""

import functools

import pytest
from models import UnavailableError, fetch


@functools.cache
def path_or_reason(name):
    try:
        return fetch(name)
    except UnavailableError as error:
        return str(error)


def model_path(name):
    found = path_or_reason(name)
    return pytest.skip(found) if isinstance(found, str) else found
