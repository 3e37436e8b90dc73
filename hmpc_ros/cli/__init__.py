"""The `hmpc` command."""
