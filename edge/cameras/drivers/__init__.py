"""One driver for each kind of live camera. Drivers run only in the capture process."""
