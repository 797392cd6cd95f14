"""`helmhold` as a replica that never becomes the leader."""

from helmhold.cli import main
from helmhold.server.placement import Alone

Alone.start = lambda *_: None
main()
