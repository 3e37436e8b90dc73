"""Which obstacles there are: those of the settings, those that are sighted, and other vehicles."""
