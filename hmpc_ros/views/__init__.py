"""Terminal and matplotlib views, and HTML reports."""
