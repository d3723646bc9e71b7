"""What torch functions do to jets.

A rule takes the function and then its arguments. It names only the arguments that it handles: any
other raises, as may the rule itself, and nested autograd then takes over.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from zoo.jets.affine import affine, shift
from zoo.jets.calculus import product_rule, sum_rule
from zoo.jets.fused import compose, evaluate
from zoo.jets.jet import RULES, Jet, NoRuleError, jets_in
from zoo.jets.keys import Key, Keys, arranged, order, terms
from zoo.jets.norms import layer_norm
from zoo.layers import slopes

Operand = Tensor | float


def _rule(names: str) -> Callable[[Callable], Callable]:
    """Register a rule for the functions and methods of these names."""

    def register(rule: Callable) -> Callable:
        for name in names.split():
            found: list[Any] = [getattr(owner, name, None) for owner in (torch, functional, Tensor)]
            RULES.update(dict.fromkeys(filter(callable, found), rule))
        return rule

    return register


def _require(condition: object) -> None:
    if not condition:
        raise NoRuleError


def _constant(*values: object) -> None:
    _require(not jets_in(values))


def _lifted(x: Jet, *others: Operand) -> Tensor:
    """The streams of `x`, with enough axes to broadcast as its value does against `others`."""
    rank = max(_rank(other) for other in others)
    streams = x.streams
    while streams.dim() <= rank:
        streams = streams.unsqueeze(1)
    # A tensor without axes yields to the other's dtype, which a stack of them would not.
    _require(_rank(x) or all(getattr(o, "dtype", streams.dtype) == streams.dtype for o in others))
    return streams


def _rank(x: Operand) -> int:
    return x.streams.dim() - 1 if type(x) is Jet else getattr(x, "ndim", 0)


def _padded(streams: Tensor, own: Keys, keys: Keys) -> Tensor:
    """`streams`, with zeros for those of `keys` that it lacks."""
    if own == keys:
        return streams
    known = dict(zip(own, streams.unbind(), strict=True))
    zero = streams.new_zeros(()).expand(streams.shape[1:])
    return torch.stack([known.get(key, zero) for key in keys])


def _parts(x: Tensor) -> tuple[Tensor, Keys]:
    return (x.streams, x.keys) if type(x) is Jet else (x[None], ((),))


# Element-wise functions


def _elementwise(function: slopes.Slopes, _: Callable, x: Jet, *, inplace: bool = False) -> Jet:
    _require(not inplace)
    return compose(function, x)


for _name in ("tanh", "sigmoid", "sin", "cos", "exp", "log", "relu", "silu"):
    _rule(_name)(functools.partial(_elementwise, getattr(slopes, _name)))
for _name, _exponent in {"square": 2, "sqrt": 0.5, "rsqrt": -0.5, "reciprocal": -1}.items():
    _rule(_name)(functools.partial(_elementwise, functools.partial(slopes.power, _exponent)))


@_rule("gelu")
def _gelu(_: Callable, x: Jet, approximate: str = "none") -> Jet:
    _require(approximate == "none")
    return compose(slopes.gelu, x)


@_rule("softplus")
def _softplus(_: Callable, x: Jet, beta: float = 1, threshold: float = 20) -> Jet:
    _require((beta, threshold) == (1, 20))
    return compose(slopes.softplus, x)


@_rule("pow __pow__")
def _power(_: Callable, x: Jet, exponent: float) -> Jet:
    _require(isinstance(exponent, int | float))
    return compose(functools.partial(slopes.power, exponent), x)


# Arithmetic


@_rule("add __add__ __radd__")
def _add(_: object, a: Any, b: Any, *, alpha: float = 1) -> Jet:
    _require(isinstance(alpha, int | float))
    if type(a) is Jet and type(b) is Jet:
        keys, polynomials = sum_rule(a.passage.carried, a.keys, b.keys, float(alpha))
        return a.like(evaluate(polynomials, a.streams, b.streams), keys)
    if alpha != 1:
        b = _multiply(_, b, alpha) if type(b) is Jet else b * alpha
    a, b = (a, b) if type(a) is Jet else (b, a)
    return a.like(shift(_lifted(a, b), b), local=True)


@_rule("sub __sub__")
def _subtract(_: object, a: Operand, b: Operand) -> Jet:
    return _add(_, a, b, alpha=-1)


@_rule("__rsub__")
def _subtract_from(_: object, a: Operand, b: Operand) -> Jet:
    return _add(_, b, a, alpha=-1)


@_rule("neg __neg__")
def _negate(_: object, x: Jet) -> Jet:
    return x.like(-x.streams, local=True)


@_rule("mul __mul__ __rmul__")
def _multiply(_: object, a: Any, b: Any) -> Jet:
    a, b = (a, b) if type(a) is Jet else (b, a)
    if type(b) is not Jet:
        return a.like(_lifted(a, b) * b, local=True)
    keys, polynomials = product_rule(a.passage.carried, a.keys, b.keys)
    return a.like(evaluate(polynomials, a.streams, b.streams), keys)


@_rule("addcmul")
def _add_product(_: object, c: Tensor, a: Tensor, b: Tensor, *, value: float = 1) -> Jet:
    if type(a) is Jet and type(b) is Jet and type(c) is Jet:
        keys, polynomials = product_rule(a.passage.carried, a.keys, b.keys, c.keys, float(value))
        return a.like(evaluate(polynomials, a.streams, b.streams, c.streams), keys)
    return _add(_, c, _multiply(_, a, b) if jets_in((a, b)) else a * b, alpha=value)


@_rule("div true_divide __truediv__")
def _divide(_: object, a: Any, b: Any) -> Jet:
    if type(b) is Jet:
        return _multiply(_, a, compose(functools.partial(slopes.power, -1), b))
    return a.like(_lifted(a, b) / b, local=True)


@_rule("__rtruediv__")
def _divide_into(_: object, a: Operand, b: Operand) -> Jet:
    return _divide(_, b, a)


@_rule("linear")
def _linear(_: object, x: Jet, weight: Tensor, bias: Tensor | None = None) -> Jet:
    _constant(weight, bias)
    _require(weight.dim() == 2 and _rank(x) and (bias is None or bias.shape == weight.shape[:1]))
    make = functools.partial(affine, x.streams, weight, bias)
    return Jet(make(), x.keys, x.passage, remake=make)


@_rule("matmul __matmul__ mm bmm")
def _bilinear(product: Callable, a: Any, b: Any) -> Jet:
    if type(b) is not Jet and b.dim() == 2:
        return _linear(product, a, b.T)
    return _leibniz(product, a, b)


@_rule("einsum")
def _einsum(einsum: Callable, equation: str, a: Tensor, b: Tensor) -> Jet:
    return _leibniz(functools.partial(einsum, equation), a, b)


def _leibniz(product: Callable, a: Tensor, b: Tensor) -> Jet:
    (left, left_keys), (right, right_keys), jet = _parts(a), _parts(b), jets_in((a, b))[0]
    keys, polynomials = product_rule(jet.passage.carried, left_keys, right_keys)
    return jet.like(polynomials([left, right], product=product), keys)


# Functions that are linear in a jet


@_rule(
    "sum mean cumsum reshape flatten unflatten squeeze unsqueeze expand repeat transpose permute "
    "movedim flip roll narrow select index_select split chunk unbind clone contiguous float double"
)
def _each_stream(function: Callable, x: Jet, *args: Any, **kwargs: Any) -> Jet | tuple[Jet, ...]:
    _require(not jets_in(args, kwargs) and not {"out", "dtype"} & kwargs.keys())
    results = [function(stream, *args, **kwargs) for stream in x.streams.unbind()]
    if isinstance(results[0], Tensor):
        return x.like(torch.stack(results))
    return tuple(x.like(torch.stack(streams)) for streams in zip(*results, strict=True))


@_rule("view")
def _view(_: Callable, x: Jet, *shape: Any) -> Any:
    return _each_stream(Tensor.reshape, x, *shape)


@_rule("to type_as")
def _convert(function: Callable, x: Any, *args: Any, **kwargs: Any) -> Any:
    args = tuple(arg.streams if type(arg) is Jet else arg for arg in args)
    if type(x) is not Jet:
        return function(x, *args, **kwargs)
    streams = function(x.streams, *args, **kwargs)
    _require(streams.is_floating_point())
    return x.like(streams, local=True)


@_rule("__getitem__")
def _index(function: Callable, x: Jet, index: Any) -> Any:
    """A slice of the input's features drops the derivatives along the other axes."""
    _constant(index)
    parts = index if isinstance(index, tuple) else (index,)
    if not all(part is None or part is ... or type(part) in (int, slice) for part in parts):
        return _each_stream(function, x, index)
    streams = x.streams[(slice(None), *parts)]
    of_features = parts[:-1] == (...,) or parts[:-1] == (slice(None),) * (_rank(x) - 1)
    if x.sources is None or not (parts and of_features and type(parts[-1]) in (int, slice)):
        return x.like(streams)
    picked = x.sources[parts[-1]]
    sources = picked if isinstance(picked, tuple) else (picked,)
    kept = [i for i, key in enumerate(x.keys) if _depends(key, sources)]
    streams = streams if len(kept) == len(x.keys) else streams[kept]
    keys = tuple(x.keys[i] for i in kept)
    return Jet(streams, keys, x.passage, sources if sources is picked else None)


def _depends(key: Key, sources: tuple[int, ...]) -> bool:
    return not order(key) or any(set(term) <= set(sources) for term in terms(key))


@_rule("cat concat concatenate stack")
def _join(join: Callable, tensors: Sequence[Tensor], dim: int = 0) -> Jet:
    jet, parts = jets_in((tensors,))[0], [_parts(tensor) for tensor in tensors]
    if len(parts) == 1 and join is not torch.stack:
        return jet
    keys = arranged(key for _, own in parts for key in own)
    return jet.like(join([_padded(*part, keys) for part in parts], dim + (dim >= 0)), keys)


def _where(_: Callable, condition: Tensor, a: Tensor, b: Tensor) -> Jet:
    _constant(condition)
    jet, keys = jets_in((a, b))[0], arranged(_parts(a)[1] + _parts(b)[1])
    left, right = (_padded(*_parts(x), keys).unbind() for x in (a, b))
    streams = [torch.where(condition, *pair) for pair in zip(left, right, strict=True)]
    return jet.like(torch.stack(streams), keys)


RULES[torch.where] = _where


# Functions whose derivatives are zero


@_rule(
    "zeros_like ones_like full_like new_zeros new_ones new_full new_tensor "
    "lt le gt ge __lt__ __le__ __gt__ __ge__ isfinite isnan"
)
def _of_values(function: Callable, *args: Any, **kwargs: Any) -> Any:
    _require("out" not in kwargs)
    return function(*(arg.streams[0] if type(arg) is Jet else arg for arg in args), **kwargs)


# Functions made of the above


def _layer_norm(_: Callable, *args: Any, **kwargs: Any) -> Tensor:
    with torch.enable_grad():
        return layer_norm(*args, **kwargs)


RULES[functional.layer_norm] = _layer_norm


def _dropout(_: Callable, x: Jet, p: float, training: bool, inplace: bool) -> Jet:
    _require(not training or p == 0)
    return x


RULES[functional.dropout] = _dropout
