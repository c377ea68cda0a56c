"""The scan tile: points in the order that their scanner made them, and their fields, value by value."""
