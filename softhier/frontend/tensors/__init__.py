"""Arrays and numbers that stand for data on the chip, and the builder that records what is done with them."""
