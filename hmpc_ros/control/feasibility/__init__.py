"""What a vehicle can follow: its envelope, the quickest path within that, and the check of any other."""
