"""The Redis store: one cache, one queue and one judge budget for any number of machines."""

from krites_core.stores.redis.store import RedisStore

__all__ = ["RedisStore"]
