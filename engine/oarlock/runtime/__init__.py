"""Plans a program once, on symbols, and runs it at any size in scopes leased from one pool."""
