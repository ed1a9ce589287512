"""For a request: runs a plan at its sizes, in a scope leased from the one pool."""
