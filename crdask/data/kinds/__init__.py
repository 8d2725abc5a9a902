"""What a sample is: a row of a table, an image or a pixel of a scene."""
