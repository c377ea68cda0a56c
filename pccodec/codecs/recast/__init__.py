"""An exact tile as a simpler cloud, which any mode may code, and a recipe that gives every bit back."""
