"""Models from the cache that bench/models.py fills."""

import functools

import pytest
from chat_models import fetch_chat
from models import UnavailableError, fetch
from quantized import fetch_quantized


@functools.cache
def path_or_reason(name, form):
    try:
        return fetch_quantized(name, form) if form else fetch(name)
    except UnavailableError as error:
        return str(error)


def model_path(name, form=None):
    """`form` is one of those of bench/quantized.py."""
    found = path_or_reason(name, form)
    return pytest.skip(found) if isinstance(found, str) else found


def chat_folder(name, form="int4"):
    try:
        return fetch_chat(name, form)
    except UnavailableError as error:
        pytest.skip(str(error))
