"""A reader for each file format. Each gives tables of columns."""
