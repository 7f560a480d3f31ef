"""GNU Radio blocks in Python. They only adapt the plain classes elsewhere in the package."""
