"""Past results and their images: recording within a disk budget, searching, counting and exporting."""
