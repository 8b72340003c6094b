"""The regional laboratory's server."""
