"""The transforms that take derivatives, each as a function that is traced."""
