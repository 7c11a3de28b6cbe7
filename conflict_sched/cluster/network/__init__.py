"""The network between machines: topologies, paths and distances."""
