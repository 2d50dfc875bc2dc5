"""What leaves kikime: saved results, CSV and HTML."""
