"""The kernel tree, on which all steps work. docs/kernel-tree.md describes it."""
