"""The core objects, from settings. Each has a module, so that no node imports what only another one runs."""
