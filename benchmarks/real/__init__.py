"""Programs that are run on the real SoftHier, and the record of those runs."""
