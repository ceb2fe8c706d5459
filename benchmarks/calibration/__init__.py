"""Re-creates rows of the measurements as C programs against softhier.h. measurements/METHOD.md describes them."""
