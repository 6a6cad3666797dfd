"""The GPU path, with torch alone."""
