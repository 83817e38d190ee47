"""Fixtures for the servers that tests talk to, all on loopback."""

import os
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest


@pytest.fixture
def mock():
    from tests.mock_provider import MockProvider

    with MockProvider() as provider:
        yield provider


@pytest.fixture(scope="session")
def ollama():
    """The real server that `source .ci/ollama` starts, and the models that it imports."""
    url = os.environ.get("REALGAIN_TEST_OLLAMA")
    if not url:
        pytest.skip("no Ollama server: run `source .ci/ollama` first")
    assert urlsplit(url).hostname == "127.0.0.1", "REALGAIN_TEST_OLLAMA must be on 127.0.0.1"
    return SimpleNamespace(url=url, model="smollm2-test", embedding_model="minilm-test")
