"""General-purpose code that knows nothing of sensors or networks."""
