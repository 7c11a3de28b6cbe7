"""Whom a scheduler evicts when it finds too little free room."""
