"""From a frame to the encoder's input: image quality, alignment, brightness and tiling."""
