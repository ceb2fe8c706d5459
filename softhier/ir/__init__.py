"""What a softhier SDFG is made of, and how passes read and write it. docs/architecture.md gives the meaning."""

from softhier.ir import repairs  # noqa: F401
