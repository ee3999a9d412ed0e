"""Turns a graph into kernel calls on a device."""

from crosstrain._plan import eager as eager  # which lets tensors be evaluated
