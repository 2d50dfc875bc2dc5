"""The model that picks the next article: taste and freshness."""
