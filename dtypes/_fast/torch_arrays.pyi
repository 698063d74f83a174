from dtypes._fast.library import Library
from dtypes._types import Type

LIBRARY: Library

def type_of(x: object) -> Type: ...
