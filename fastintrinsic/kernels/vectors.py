"""Explicit SIMD vectors for kernels, as portable LLVM.

A vector is a Numba value with the usual arithmetic, bitwise and comparison operators. A scalar operand is
cast to the vector's element type, so integers wrap and floats never widen. Comparisons give masks. Float
multiplications and additions may fuse. LLVM maps any lane count onto the machine's own registers.

Memory is addressed as ``array[index]`` is, with an integer or a tuple, and runs along the last axis, which
must be contiguous. With ``NUMBA_BOUNDSCHECK=1`` loads and stores are checked like any other access.
"""

import inspect
import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
VECTOR_BYTES = 64 if "+avx512bw" in _FEATURES else 32 if "+avx" in _FEATURES else 16
"""The size of the target's widest register."""

_INT32 = ir.IntType(32)


class Vector(types.Type):
    """The Numba type of ``lanes`` values of ``dtype``. A mask is a vector of booleans."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.is_float = isinstance(dtype, types.Float)
        self.is_signed = getattr(dtype, "signed", False)
        self.bits = getattr(dtype, "bitwidth", 1)
        element = ir.IntType(self.bits)
        if self.is_float:
            element = ir.FloatType() if self.bits == 32 else ir.DoubleType()
        self.llvm = ir.VectorType(element, lanes)
        self.suffix = f"v{lanes}{'f' if self.is_float else 'i'}{self.bits}"
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


class Emitter:
    """What a primitive writes its instructions with: LLVM's builder, and the call's arguments and types."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result = signature.args, signature.return_type

    def scalar(self, position: int, dtype: Any) -> Any:
        return self.context.cast(self.builder, self.values[position], self.types[position], dtype)

    def vector(self, position: int, vector: Vector) -> Any:
        """An argument as a vector; a scalar fills every lane."""
        if isinstance(self.types[position], Vector):
            return self.values[position]
        return self.splat(self.scalar(position, vector.dtype), vector.lanes)

    def splat(self, value: Any, lanes: int) -> Any:
        first = self.builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, _INT32(0))
        return self.shuffle(first, first, [0] * lanes)

    def shuffle(self, first: Any, second: Any, picks: Iterable[int]) -> Any:
        picks = list(picks)
        return self.builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(picks))(picks))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def pack(self, values: list[Any]) -> Any:
        return self.context.make_tuple(self.builder, self.result, values)

    def address(self, lanes: int) -> Any:
        """The address of ``array[index]``, the first two arguments, where ``lanes`` items will be touched."""
        context, builder, kind = self.context, self.builder, self.types[0]
        array = context.make_array(kind)(context, builder, self.values[0])
        if isinstance(self.types[1], types.BaseTuple):
            parts = zip(cgutils.unpack_tuple(builder, self.values[1]), self.types[1], strict=True)
            index = [context.cast(builder, value, part, types.intp) for value, part in parts]
        else:
            index = [self.scalar(1, types.intp)]
        if len(index) != kind.ndim:
            raise TypeError(f"{len(index)} indices for {kind}")
        for reach in {0, lanes - 1} if lanes and context.enable_boundscheck else ():
            reached = [*index[:-1], builder.add(index[-1], index[-1].type(reach))]
            for position, size in zip(reached, cgutils.unpack_tuple(builder, array.shape), strict=True):
                with builder.if_then(builder.icmp_unsigned(">=", position, size), likely=False):
                    context.call_conv.return_user_exc(builder, IndexError, ("vector access out of bounds",))
        return cgutils.get_item_pointer(context, builder, kind, array, index)

    def load(self, vector: Vector) -> Any:
        return self.builder.load(
            self.builder.bitcast(self.address(vector.lanes), vector.llvm.as_pointer()), align=1
        )

    def store(self, value: Any) -> None:
        self.builder.store(
            value, self.builder.bitcast(self.address(value.type.count), value.type.as_pointer()), align=1
        )

    def _first_lanes(self, vector: Vector, position: int) -> Any:
        numbers = ir.VectorType(_INT32, vector.lanes)(list(range(vector.lanes)))
        return self.builder.icmp_signed(
            "<", numbers, self.splat(self.scalar(position, types.int32), vector.lanes)
        )

    def load_first(self, vector: Vector) -> Any:
        """Read the ``(array, index, count)`` of the call."""
        arguments = self.address(1), _INT32(1), self._first_lanes(vector, 2), vector.llvm(None)
        return self.call(f"llvm.masked.load.{vector.suffix}.p0", vector.llvm, *arguments)

    def store_first(self) -> None:
        """Write the ``(array, index, vector, count)`` of the call."""
        arguments = self.values[2], self.address(1), _INT32(1), self._first_lanes(self.types[2], 3)
        self.call(f"llvm.masked.store.{self.types[2].suffix}.p0", ir.VoidType(), *arguments)

    def at(self, array_type: Any, array: Any, index_type: Any, index: Any) -> "Emitter":
        """An emitter whose loads and stores go to another ``array[index]``."""
        return Emitter(self.context, self.builder, types.none(array_type, index_type), (array, index))


def _lowering(emit: Callable[[Emitter], Any]) -> Callable[..., Any]:
    return lambda *call: emit(Emitter(*call))


def primitive(define: Callable[..., tuple[Any, Callable[[Emitter], Any]]]) -> Any:
    """Make ``define(*argument_types) -> (result_type, emit)`` callable from kernels."""

    def typer(typing_context: Any, *arguments: Any) -> Any:
        result, emit = define(*arguments)
        if result == types.none:
            return result(*arguments), _lowering(lambda e: (emit(e), e.context.get_dummy_value())[1])
        return result(*arguments), _lowering(emit)

    context = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    signature = inspect.Signature([context, *inspect.signature(define).parameters.values()])
    for name in ("__name__", "__qualname__", "__doc__"):
        setattr(typer, name, getattr(define, name))
    typer.__signature__ = signature  # type: ignore[attr-defined]
    return intrinsic(prefer_literal=True)(typer)


def _shared_type(*operands: Any) -> Vector | None:
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _register_operator(
    function: Any, emit: Callable[..., Any], *, arity: int = 2, mask: bool = False
) -> None:
    class Typing(AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            vector = _shared_type(*operands)
            return vector and (Vector(types.boolean, vector.lanes) if mask else vector)(*operands)

    def lower(e: Emitter) -> Any:
        vector = _shared_type(*e.types)
        assert vector
        return emit(e, vector, *(e.vector(position, vector) for position in range(arity)))

    infer_global(function)(Typing)
    mixed = [(Vector, types.Number), (types.Number, Vector)] if arity == 2 else []
    for operands in [(Vector,) * arity, *mixed]:
        lower_builtin(function, *operands)(_lowering(lower))


def _arithmetic(floating: str, signed: str, unsigned: str) -> Callable[..., Any]:
    def emit(e: Emitter, vector: Vector, *operands: Any) -> Any:
        if vector.is_float:
            return getattr(e.builder, floating)(*operands, flags=("contract",))
        return getattr(e.builder, signed if vector.is_signed else unsigned)(*operands)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(e: Emitter, vector: Vector, first: Any, second: Any) -> Any:
        if vector.is_float:
            compare = e.builder.fcmp_unordered if symbol == "!=" else e.builder.fcmp_ordered
        else:
            compare = e.builder.icmp_signed if vector.is_signed else e.builder.icmp_unsigned
        return compare(symbol, first, second)

    return emit


for _name, _instructions in {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", "", ""),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "xor": ("", "xor", "xor"),
    "lshift": ("", "shl", "shl"),
    "rshift": ("", "ashr", "lshr"),
}.items():
    for _form in (f"__{_name}__", f"__i{_name}__"):
        _register_operator(getattr(operator, _form), _arithmetic(*_instructions))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _register_operator(getattr(operator, _name), _comparison(_symbol), mask=True)
_register_operator(operator.neg, _arithmetic("fneg", "neg", "neg"), arity=1)
_register_operator(
    operator.invert, lambda e, vector, x: e.builder.xor(x, x.type([-1] * vector.lanes)), arity=1
)
_register_operator(abs, lambda e, vector, x: e.call(f"llvm.fabs.{vector.suffix}", x.type, x), arity=1)


def native(dtype: Any, registers: int = 1) -> Vector:
    """The vector of ``dtype`` that fills so many registers."""
    return Vector(dtype, registers * VECTOR_BYTES * 8 // dtype.bitwidth)


def _like(model: Any) -> Vector:
    return model if isinstance(model, Vector) else native(model.dtype)


@primitive
def lanes(model: Any) -> Any:
    """The lanes of a vector, or of a register of an array's or a NumPy type's items; a constant."""
    count = _like(model).lanes
    return types.literal(count), lambda e: e.context.get_constant(types.intp, count)


@primitive
def bit_width(model: Any) -> Any:
    """The bits in an item of a vector or an array; a constant."""
    bits = model.dtype.bitwidth
    return types.literal(bits), lambda e: e.context.get_constant(types.intp, bits)


@primitive
def load(array: Any, index: Any) -> Any:
    """One register of items from ``array[index]`` on."""
    return native(array.dtype), lambda e: e.load(e.result)


@primitive
def load_lanes(array: Any, index: Any, count: Any) -> Any:
    """A constant ``count`` of items from ``array[index]`` on."""
    return Vector(array.dtype, count.literal_value), lambda e: e.load(e.result)


@primitive
def load_first(array: Any, index: Any, count: Any) -> Any:
    """Like `load`, but it reads at most ``count`` items. The other lanes are 0."""
    return native(array.dtype), lambda e: e.load_first(e.result)


@primitive
def store(array: Any, index: Any, vector: Any) -> Any:
    """Write a vector of the array's dtype from ``array[index]`` on."""
    if vector.dtype != array.dtype:
        raise TypeError(f"cannot store {vector} in {array}")
    return types.none, lambda e: e.store(e.values[2])


@primitive
def store_first(array: Any, index: Any, vector: Any, count: Any) -> Any:
    """Like `store`, but it writes at most ``count`` items."""
    return types.none, Emitter.store_first


@primitive
def prefetch(array: Any, index: Any) -> Any:
    """Ask for the cache line of ``array[index]``. The index may be out of bounds."""

    def emit(e: Emitter) -> None:
        address = e.builder.bitcast(e.address(0), cgutils.voidptr_t)
        e.call("llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(2), _INT32(1))

    return types.none, emit


@primitive
def splat(value: Any, model: Any) -> Any:
    """``value`` in every lane of a vector like ``model``: a vector, an array or a NumPy type."""
    return _like(model), lambda e: e.vector(0, e.result)


@primitive
def lane_numbers(model: Any) -> Any:
    """0, 1, 2, ... in a vector like ``model``."""
    return _like(model), lambda e: e.result.llvm(list(range(e.result.lanes)))


@primitive
def lane(vector: Any, index: Any) -> Any:
    """One lane, as a scalar."""
    return vector.dtype, lambda e: e.builder.extract_element(*e.values)


@primitive
def select(mask: Any, chosen: Any, otherwise: Any) -> Any:
    """``np.where``. One of the two choices may be a scalar."""
    vector: Any = _shared_type(chosen, otherwise)
    return vector, lambda e: e.builder.select(e.values[0], e.vector(1, vector), e.vector(2, vector))


def _extreme(symbol: str, first: Any, second: Any) -> Any:
    vector: Any = _shared_type(first, second)

    def emit(e: Emitter) -> Any:
        pair = e.vector(0, vector), e.vector(1, vector)
        return e.builder.select(_comparison(symbol)(e, vector, *pair), *pair)

    return vector, emit


@primitive
def minimum(first: Any, second: Any) -> Any:
    """The smaller in each lane; ``second`` where either is NaN."""
    return _extreme("<", first, second)


@primitive
def maximum(first: Any, second: Any) -> Any:
    """The larger in each lane; ``second`` where either is NaN."""
    return _extreme(">", first, second)


@primitive
def sqrt(vector: Any) -> Any:
    """The square root of each lane."""
    return vector, lambda e: e.call(f"llvm.sqrt.{vector.suffix}", vector.llvm, *e.values)


@primitive
def floor(vector: Any) -> Any:
    """Each lane rounded down."""
    return vector, lambda e: e.call(f"llvm.floor.{vector.suffix}", vector.llvm, *e.values)


@primitive
def convert(vector: Any, model: Any) -> Any:
    """``astype`` to the dtype of ``model``, with the same lanes. Floats must fit an integer dtype."""
    result = Vector(model.dtype, vector.lanes)
    if vector.is_float and result.is_float:
        instruction = "fpext" if result.bits > vector.bits else "fptrunc"
    elif vector.is_float:
        instruction = "fptosi" if result.is_signed else "fptoui"
    elif result.is_float:
        instruction = "sitofp" if vector.is_signed else "uitofp"
    else:
        instruction = "trunc" if result.bits < vector.bits else "sext" if vector.is_signed else "zext"
    return result, lambda e: getattr(e.builder, instruction)(e.values[0], result.llvm)


@primitive
def reinterpret(vector: Any, model: Any) -> Any:
    """``view`` as the dtype of ``model``: the same bits."""
    result = Vector(model.dtype, vector.lanes * vector.bits // model.dtype.bitwidth)
    return result, lambda e: e.builder.bitcast(e.values[0], result.llvm)


@primitive
def mask_bits(mask: Any) -> Any:
    """A mask of at most 64 lanes as an integer, with lane 0 in the lowest bit."""
    return types.uint64, lambda e: e.builder.zext(
        e.builder.bitcast(e.values[0], ir.IntType(mask.lanes)), ir.IntType(64)
    )


@primitive
def total(vector: Any) -> Any:
    """The sum of the lanes, pairwise, in the vector's own dtype."""

    def emit(e: Emitter) -> Any:
        sums, count = e.values[0], vector.lanes
        while count := count // 2:
            halves = e.shuffle(sums, sums, range(count)), e.shuffle(sums, sums, range(count, 2 * count))
            sums = _arithmetic("fadd", "add", "add")(e, vector, *halves)
        return e.builder.extract_element(sums, _INT32(0))

    return vector.dtype, emit


@primitive
def gather(table: Any, indices: Any) -> Any:
    """``table[indices]`` for a contiguous 1-D table and a vector of integers, unchecked."""
    result = Vector(table.dtype, indices.lanes)

    def emit(e: Emitter) -> Any:
        data = e.context.make_array(table)(e.context, e.builder, e.values[0]).data
        widen = e.builder.sext if indices.is_signed else e.builder.zext
        gathered = result.llvm(ir.Undefined)
        for position in map(_INT32, range(indices.lanes)):
            index = widen(e.builder.extract_element(e.values[1], position), ir.IntType(64))
            gathered = e.builder.insert_element(
                gathered, e.builder.load(e.builder.gep(data, [index])), position
            )
        return gathered

    return result, emit


@primitive
def interleave(evens: Any, odds: Any) -> Any:
    """The first and second half of ``evens[0], odds[0], evens[1], odds[1], ...``."""
    count = evens.lanes
    picks = [position // 2 + position % 2 * count for position in range(2 * count)]
    halves = picks[:count], picks[count:]
    return types.UniTuple(evens, 2), lambda e: e.pack(
        [e.shuffle(e.values[0], e.values[1], h) for h in halves]
    )


@primitive
def deinterleave(first: Any, second: Any) -> Any:
    """The even and the odd lanes of two vectors laid end to end: the inverse of `interleave`."""
    halves = [range(start, 2 * first.lanes, 2) for start in (0, 1)]
    return types.UniTuple(first, 2), lambda e: e.pack(
        [e.shuffle(e.values[0], e.values[1], h) for h in halves]
    )
