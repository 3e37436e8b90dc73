"""Links on a cart, with derived or discovered equations."""
