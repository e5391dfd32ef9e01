"""Convolutions. As in neural networks, the kernel is not reversed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from functrans.core.trace import adopt
from functrans.core.types import Value
from functrans.lax.settings import dilated, factors, per_axis, sliding
from functrans.numpy.operands import operand, refuse
from functrans.primitives.movement.layout import take_ranges
from functrans.primitives.movement.windows import Patches, Window, placed
from functrans.primitives.products.convolution import IMAGE, RESPONSE, Convolve, flipped
from functrans.transforms.primitives.reshaping import move_axis, reshape, transpose

__all__ = [
    "ConvDimensionNumbers", "conv", "conv_dimension_numbers", "conv_general_dilated",
    "conv_general_dilated_patches", "conv_transpose", "conv_with_general_padding",
]  # fmt: skip


class ConvDimensionNumbers(NamedTuple):
    """Where each array keeps its axes. The spatial ones come after the two that are named here."""

    #: Batch and channel.
    lhs_spec: Sequence[int]
    #: Output feature and input channel.
    rhs_spec: Sequence[int]
    #: Batch and feature.
    out_spec: Sequence[int]


def conv_dimension_numbers(
    lhs_shape: Sequence[int], rhs_shape: Sequence[int], dimension_numbers: Any
) -> ConvDimensionNumbers:
    """From layouts such as `("NHWC", "HWIO", "NHWC")`. None is `("NCHW", "OIHW", "NCHW")`."""
    axes = tuple(range(len(lhs_shape)))
    if len(rhs_shape) != len(axes) or len(axes) < 2:
        raise TypeError(
            f"a convolution needs arrays of one rank, at least 2, not {lhs_shape} and {rhs_shape}"
        )
    specs = (axes,) * 3 if dimension_numbers is None else tuple(dimension_numbers)
    if len(specs) == 3 and all(isinstance(spec, str) for spec in specs):
        spatial = "".join(letter for letter in specs[1] if letter not in "OI")
        specs = tuple(
            tuple(map(spec.find, named + spatial)) if len(spec) == len(axes) else ()
            for spec, named in zip(specs, ("NC", "OI", "NC"))
        )
    if [tuple(sorted(spec)) for spec in specs] != [axes] * 3:
        raise TypeError(
            f"the dimension_numbers {dimension_numbers} are not three layouts of {len(axes)} axes, "
            "such as ('NHWC', 'HWIO', 'NHWC')"
        )
    return ConvDimensionNumbers(*specs)


def _channels_last(x: Value, spec: Sequence[int]) -> Value:
    return transpose(x, (spec[0], *spec[2:], spec[1]))


def _laid_out(x: Value, spec: Sequence[int]) -> Value:
    """The inverse of `_channels_last`."""
    return adopt(transpose(x, map((spec[0], *spec[2:], spec[1]).index, range(len(spec)))))


def _grouped(image: Value, kernel: Value, by_feature: int, by_batch: int) -> tuple[Value, Value]:
    """Give an image and a kernel, with channels last, the axis of groups that `Convolve` takes."""
    (batch, *lengths, channels), (*taps, depth, features) = image.shape, kernel.shape
    groups = by_feature * by_batch
    if min(by_feature, by_batch) != 1:
        raise ValueError(
            "conv_general_dilated: feature_group_count and batch_group_count must be positive, "
            f"and one of them 1, not {by_feature} and {by_batch}"
        )
    if channels != depth * by_feature or features % groups or batch % by_batch:
        raise ValueError(
            f"conv_general_dilated: a batch of {batch} with {channels} channels does not fit a "
            f"kernel from {depth} channels to {features} features, with "
            f"feature_group_count={by_feature} and batch_group_count={by_batch}"
        )
    image = move_axis(reshape(image, (by_batch, batch // by_batch, *lengths, channels)), 0, -2)
    image = reshape(image, (batch // by_batch, *lengths, groups, depth))
    return image, move_axis(reshape(kernel, (*taps, depth, groups, features // groups)), -2, -3)


def _upsampled(
    image: Value, kernel: Value, windows: Sequence[Window], lows: Sequence[int], by: Sequence[int]
) -> Value:
    """Convolve an image that is dilated `by` so much, without multiplying the zeros between."""
    lengths = tuple(dilated(w.count, w.stride) for w in windows)
    turned = [Window(n, w.taps, s, w.dilation) for n, w, s in zip(image.shape[1:], windows, by)]
    padding = tuple(w.span - 1 - low for w, low in zip(windows, lows))
    whole = Convolve(IMAGE, tuple(turned), lengths, padding)(flipped(kernel), image)
    steps = (1, *(w.stride for w in windows), 1, 1)
    return take_ranges(whole, (range(0, n, step) for n, step in zip(whole.shape, steps)))


def _geometry(
    function: str,
    lengths: Sequence[int],
    taps: Sequence[int],
    strides: Any,
    padding: Any,
    lhs_dilation: Any,
    rhs_dilation: Any,
) -> tuple[tuple[Window, ...], tuple[int, ...], tuple[int, ...]]:
    """The windows, the padding before each axis, and the image's dilation."""
    strides = per_axis(function, "window_strides", strides, len(lengths))
    spread = per_axis(function, "lhs_dilation", lhs_dilation, len(lengths))
    dilations = per_axis(function, "rhs_dilation", rhs_dilation, len(lengths))
    if isinstance(padding, str) and math.prod(spread) > 1:
        raise ValueError(
            f"{function}: with lhs_dilation, give padding as (low, high) pairs, or use "
            "conv_transpose"
        )
    lengths = list(map(dilated, lengths, spread))
    return *sliding(function, lengths, taps, strides, dilations, padding), spread


def conv_general_dilated(
    lhs: Any,
    rhs: Any,
    window_strides: Sequence[int],
    padding: str | Sequence[tuple[int, int]],
    lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Any = None,
    feature_group_count: int = 1,
    batch_group_count: int = 1,
    precision: Any = None,
    preferred_element_type: Any = None,
    out_sharding: None = None,
) -> Value:
    """Correlate the image `lhs` with the kernel `rhs`, over any number of spatial axes.

    Layouts with the channels last need no transposing.
    """
    name = "conv_general_dilated"
    refuse(name, out_sharding=out_sharding)
    lhs, rhs = factors(lhs, rhs, precision, preferred_element_type)
    lhs_spec, rhs_spec, out_spec = conv_dimension_numbers(lhs.shape, rhs.shape, dimension_numbers)
    kernel = transpose(rhs, (*rhs_spec[2:], rhs_spec[1], rhs_spec[0]))
    image = _channels_last(lhs, lhs_spec)
    lengths, features = image.shape[1:-1], kernel.shape[-1]
    windows, lows, spread = _geometry(
        name, lengths, kernel.shape[:-2], window_strides, padding, lhs_dilation, rhs_dilation
    )
    image, kernel = _grouped(image, kernel, feature_group_count, batch_group_count)
    if math.prod(spread) > 1:
        out = _upsampled(image, kernel, windows, lows, spread)
    else:
        out = Convolve(RESPONSE, windows, lengths, lows)(image, kernel)
    return _laid_out(reshape(out, (*out.shape[:-2], features)), out_spec)


def conv(
    lhs: Any,
    rhs: Any,
    window_strides: Sequence[int],
    padding: str,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Value:
    """`conv_general_dilated` with the channels before the spatial axes, and no dilation."""
    return conv_with_general_padding(
        lhs, rhs, window_strides, padding, None, None, precision, preferred_element_type
    )


def conv_with_general_padding(
    lhs: Any,
    rhs: Any,
    window_strides: Sequence[int],
    padding: str | Sequence[tuple[int, int]],
    lhs_dilation: Sequence[int] | None,
    rhs_dilation: Sequence[int] | None,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Value:
    """`conv_general_dilated` with the channels before the spatial axes."""
    lhs, rhs = factors(lhs, rhs, precision, preferred_element_type)
    return conv_general_dilated(lhs, rhs, window_strides, padding, lhs_dilation, rhs_dilation)


def _transposed_padding(span: int, stride: int, padding: Any) -> tuple[int, int]:
    """What undoes the `padding` of a forward convolution."""
    if padding == "SAME":
        total = span + stride - 2
        low = span - 1 if stride >= span else -(-total // 2)
        return low, total - low
    if padding == "VALID":
        return span - 1, max(span, stride) - 1
    if isinstance(padding, str):
        raise ValueError(f"conv_transpose: the padding {padding!r} is neither 'SAME' nor 'VALID'")
    return span - 1 - padding[0], span - 1 - padding[1]


def conv_transpose(
    lhs: Any,
    rhs: Any,
    strides: Sequence[int],
    padding: str | Sequence[tuple[int, int]],
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Any = None,
    transpose_kernel: bool = False,
    precision: Any = None,
    preferred_element_type: Any = None,
    use_consistent_padding: bool = False,
) -> Value:
    """A convolution that upsamples by `strides`. By default the channels are last.

    With `transpose_kernel` it is the transpose of the forward convolution with the same kernel.
    Pairs of `padding` are those of that convolution if `use_consistent_padding`, and otherwise
    pad the upsampled image.
    """
    lhs, rhs = operand(lhs), operand(rhs)
    rank = lhs.ndim - 2
    if dimension_numbers is None:
        image = (0, rank + 1, *range(1, rank + 1))
        dimension_numbers = image, (rank + 1, rank, *range(rank)), image
    numbers = conv_dimension_numbers(lhs.shape, rhs.shape, dimension_numbers)
    features, channels, *spatial = numbers.rhs_spec
    strides = per_axis("conv_transpose", "strides", strides, rank)
    dilations = per_axis("conv_transpose", "rhs_dilation", rhs_dilation, rank)
    if isinstance(padding, str) or use_consistent_padding:
        spans = [dilated(rhs.shape[axis], step) for axis, step in zip(spatial, dilations)]
        forward = [padding] * rank if isinstance(padding, str) else padding
        padding = list(map(_transposed_padding, spans, strides, forward))
    if transpose_kernel:
        ranges = [range(n)[:: -1 if axis in spatial else 1] for axis, n in enumerate(rhs.shape)]
        rhs = take_ranges(rhs, ranges)
        numbers = numbers._replace(rhs_spec=(channels, features, *spatial))
    lhs, rhs = factors(lhs, rhs, precision, preferred_element_type)
    return conv_general_dilated(lhs, rhs, (1,) * rank, padding, strides, dilations, numbers)


def conv_general_dilated_patches(
    lhs: Any,
    filter_shape: Sequence[int],
    window_strides: Sequence[int],
    padding: str | Sequence[tuple[int, int]],
    lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Any = None,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Value:
    """The windows that a convolution sees. Each channel becomes one feature for every tap."""
    name = "conv_general_dilated_patches"
    lhs, _ = factors(lhs, lhs, precision, preferred_element_type)
    numbers = conv_dimension_numbers(lhs.shape, (1, 1, *filter_shape), dimension_numbers)
    image, taps = _channels_last(lhs, numbers.lhs_spec), tuple(filter_shape)
    batch, *lengths, channels = image.shape
    windows, lows, spread = _geometry(
        name, lengths, taps, window_strides, padding, lhs_dilation, rhs_dilation
    )
    shape = (batch, *(window.reach for window in windows), channels)
    padded = placed(image, np.zeros((), lhs.dtype)[()], shape, (0, *lows, 0), (1, *spread, 1))
    patches = move_axis(Patches(1, windows)(padded), -1, 1 + len(taps))
    shape = (*patches.shape[: 1 + len(taps)], channels * math.prod(taps))
    return _laid_out(reshape(patches, shape), numbers.out_spec)
