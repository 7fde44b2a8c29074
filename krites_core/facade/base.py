"""What every part of `Krites` stands on."""

from krites_core.runtime import Runtime


class Facade:
    _runtime: Runtime

    @property
    def _ready(self) -> Runtime:
        """The runtime. Raises `KritesError` if it is closed, or its store has never answered."""
        self._runtime.check_ready()
        return self._runtime
