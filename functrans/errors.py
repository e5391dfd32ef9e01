"""The errors that are particular to tracing. Each is also the built-in that one would catch."""

from functrans.core.errors import (
    ConcretizationTypeError,
    DifferentiationError,
    FallbackWarning,
    FunctransError,
    NonConcreteBooleanIndexError,
    StructureError,
    TracerArrayConversionError,
    TracerBoolConversionError,
    TracerIntegerConversionError,
    UnexpectedTracerError,
)
from functrans.core.exports import publish

__all__ = [
    "ConcretizationTypeError",
    "DifferentiationError",
    "FallbackWarning",
    "FunctransError",
    "NonConcreteBooleanIndexError",
    "StructureError",
    "TracerArrayConversionError",
    "TracerBoolConversionError",
    "TracerIntegerConversionError",
    "UnexpectedTracerError",
]


publish(__name__)
