import pytest
from langchain_tests.integration_tests import cache as suites

from krites_langchain import KritesCache


class TestSync(suites.SyncCacheTestSuite):
    @pytest.fixture
    def cache(self, make):
        return KritesCache(make())


class TestAsync(suites.AsyncCacheTestSuite):
    @pytest.fixture
    async def cache(self, make):
        return KritesCache(make())
