"""Pictures of plain numbers, as SVG that needs no style sheet."""
