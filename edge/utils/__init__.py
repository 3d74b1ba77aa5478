"""Files, image decoding and concurrency."""
