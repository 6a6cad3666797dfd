"""The harness, and one module for each test of the same name. Only this package imports torch."""
