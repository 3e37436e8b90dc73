"""Every setting, how it is read, and the core objects that are built from it."""

from hmpc_ros.settings.declaration import Settings

__all__ = ["Settings"]
