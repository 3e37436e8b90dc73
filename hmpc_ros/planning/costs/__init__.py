"""The cost: a sum of squares of small terms. To add one, write its function and list it in `total.py`."""
