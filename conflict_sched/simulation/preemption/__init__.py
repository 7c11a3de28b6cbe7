"""Claims that evict: who may be a victim, how victims are chosen, and their part in a commit."""
