"""All that knows the graphs of DaCe: reading and writing them, our library nodes, and running them on the CPU."""
