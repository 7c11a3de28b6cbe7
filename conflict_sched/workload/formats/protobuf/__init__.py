"""Disneyland's protobuf messages."""
