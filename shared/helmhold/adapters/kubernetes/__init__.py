"""A small client for the API server that speaks raw JSON.

The generated models are slow to build and drop the fields that they do not know, which would
damage a snapshot.
"""

from helmhold.adapters.kubernetes.client import Kube, Resource
from helmhold.adapters.kubernetes.errors import (
    ApiError,
    Conflict,
    Forbidden,
    NotFound,
    NotServed,
    Unreachable,
    api_error,
)

__all__ = ["ApiError", "Conflict", "Forbidden", "Kube", "NotFound", "NotServed", "Resource", "Unreachable", "api_error"]
