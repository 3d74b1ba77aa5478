"""The station database, its migrations, and the image files."""
