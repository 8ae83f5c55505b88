"""SciPy, with a file for each of its packages. `table.load_for` imports one once the user's code has that package."""
