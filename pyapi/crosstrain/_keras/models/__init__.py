"""Models, and how they are compiled, trained and evaluated."""
