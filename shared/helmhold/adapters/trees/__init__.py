"""Trees of files: a folder on disk, a Git commit, and a Git working tree. Nothing is written or checked out."""

from helmhold.adapters.trees.disk import DiskTree
from helmhold.adapters.trees.git import ListedTree, Repository

__all__ = ["DiskTree", "ListedTree", "Repository"]
