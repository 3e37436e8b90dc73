"""Every setting, how it is read, and the core objects that are built from it."""
