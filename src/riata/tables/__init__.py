"""Users' data on the way in, and tables of results on the way out."""
