"""The fitting methods: their arguments, grids and results."""
