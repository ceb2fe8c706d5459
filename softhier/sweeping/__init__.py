"""Maps one program anew for many machines and sizes."""
