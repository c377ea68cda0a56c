"""The truncation policy: which cells, which quality and how many latents give the least error within a budget."""
