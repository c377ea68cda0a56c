"""Choosing an order and a layout for points on a grid."""
