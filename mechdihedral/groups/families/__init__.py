"""The built-in families of groups. Each file registers its own."""
