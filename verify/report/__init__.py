"""Makes words and pictures of results. One small module for each format."""
