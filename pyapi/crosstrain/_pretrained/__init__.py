"""Published models: reading their folders, running them, and writing them back."""
