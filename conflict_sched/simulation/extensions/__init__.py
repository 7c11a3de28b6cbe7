"""Parts of the model that only some scenarios use, and only those compile."""
