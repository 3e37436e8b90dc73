"""The way round obstacles: its search, its shape and its pace."""
