"""What is true of a program. Nothing here changes one."""
