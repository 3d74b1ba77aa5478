"""The service unit, the udev rule and the sysctl setting, shipped as package data."""
