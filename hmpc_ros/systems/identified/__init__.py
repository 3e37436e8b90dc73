"""Systems whose equations were discovered from a log."""
