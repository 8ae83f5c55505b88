"""The demonstration: recovering a hidden velocity model from wave recordings."""
