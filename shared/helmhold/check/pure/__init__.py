"""Works out the objects that a repository's files would apply, and what a change to them does."""
