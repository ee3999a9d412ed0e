"""Devices, their memory, and programs of kernel calls. Nothing here knows about graphs."""
