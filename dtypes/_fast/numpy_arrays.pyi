from dtypes._fast.library import Library

LIBRARY: Library
NUMPY: Library
