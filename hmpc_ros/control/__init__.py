"""References, the cost, the planners and the controller around them."""
