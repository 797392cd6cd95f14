"""helmhold holds accidental Helm uninstalls until a person decides."""

from helmhold import _released

_released.install()
