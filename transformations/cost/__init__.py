"""How long the units and the control thread take. Estimates only choose mappings, and are never reported."""
