"""Scripts that use only the public API."""
