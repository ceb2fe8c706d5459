"""BSP descriptions: the language, the built-in dataflows, the checker, and the wiring that applies one."""
