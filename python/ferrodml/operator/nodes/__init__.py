"""The kinds of nodes, one in each module."""
