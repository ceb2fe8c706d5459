"""The parts of a program that go on the mesh as one: a kernel with its epilogue, a chain, or a stencil."""
