"""HTTP: the gate's server, and the request handling of the functions."""
