"""The toolkit of Arm's TOSA test generator: type attributes, negative-test helpers and random data."""

from dtypes.tosa._constants import (
    DG_DOT_PRODUCT_OPTIONAL_INFO,
    MAX_RESIZE_DIMENSION,
    ComplianceMode,
    DataGenType,
    value_name,
)
from dtypes.tosa._members import (
    Attributes,
    DType,
    accumulator_type,
    all_types,
    attributes,
    is_float,
    usable_types,
)
from dtypes.tosa._negative import rank_mismatch_shape, wrong_output_type
from dtypes.tosa._random import HashRandomGenerator, RandomGenerator

__all__ = [
    "DG_DOT_PRODUCT_OPTIONAL_INFO",
    "MAX_RESIZE_DIMENSION",
    "Attributes",
    "ComplianceMode",
    "DType",
    "DataGenType",
    "HashRandomGenerator",
    "RandomGenerator",
    "accumulator_type",
    "all_types",
    "attributes",
    "is_float",
    "rank_mismatch_shape",
    "usable_types",
    "value_name",
    "wrong_output_type",
]
