"""The canonical form: loops around kernels, each kernel one map around one tasklet."""
