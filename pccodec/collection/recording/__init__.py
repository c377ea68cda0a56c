"""Frames that follow one another: live streams, the recorder, ROS bags, and runs in archives.

All four code *groups*: a key frame, then frames that each start from what the one before left in a shared memory.
"""

KEY_EVERY = 10  # frames in a group, by default
