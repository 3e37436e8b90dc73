"""A reader for each file format, each of which gives tables of columns. `registry` lists them."""
