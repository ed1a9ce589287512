"""Plans one segment: gives each value a view of some buffer, and each op its launches or its call to NumPy."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from oarlock.ops.movement import Concat
from oarlock.planning.assembly import Assembler, Draft, Launch
from oarlock.planning.backend import Backend
from oarlock.planning.launching import Address, Buffer, External, Fit, View
from oarlock.planning.structs import Struct
from oarlock.planning.weights import Weights
from oarlock.program.graph import Op, Origin
from oarlock.program.layout import CHANNELS_LAST, Layout, Order, row_major
from oarlock.program.operator import Alias, Update
from oarlock.program.sizes import Size, product
from oarlock.program.values import Array, Value
from oarlock.runtime.checks import Checks
from oarlock.runtime.memory import Space
from oarlock.runtime.plan import Segment
from oarlock.runtime.steps import Download, ExternalCall, HostCall, HostCopy, Label, Upload, Wait

_FOREVER = float("inf")


@dataclass
class ProgramState:
    """What the segments of a program have in common. Keys pair a value with whether it is on the device.

    Between segments a value lies dense, in the order that `exported` gives. One that no segment made is row-major on
    the host, and `plain` values must be left so.
    """

    backend: Backend
    weights: Weights
    channels_last: Set[Value]
    plain: Set[Value]
    exported: dict[tuple[Value, bool], Order] = field(default_factory=dict)
    constants: dict[tuple[Value, bool], Buffer] = field(default_factory=dict)


class SegmentPlanner:
    """Launchers see it as `Kernels`. Copies and transfers are made when something asks for them, and only then."""

    def __init__(self, shared: ProgramState, ops: Sequence[Op], overwritable: Set[Value]) -> None:
        self._shared, self._backend, self._ops, self._overwritable = shared, shared.backend, ops, overwritable
        self._has_device = shared.backend.space is Space.DEVICE
        self._views: dict[tuple[Value, bool], list[View]] = {}
        self._aliases: dict[Value, Op] = {}
        self._concats = {value: op for op in ops if _is_native_concat(op) for value in op.inputs}
        self._buffers: dict[Buffer, None] = {}
        self._downloading: set[Buffer] = set()
        self._drafts: list[Draft] = []
        self.status, self.chip = Address(Buffer(shared.backend.space)), shared.backend.chip
        self._now = 0
        self._label = Label(Origin(), "")

    def plan(self, exported: Iterable[Value], checks: Checks) -> Segment:
        for op in self._ops:
            self._now += 1
            self._label = _label(op)
            self._plan_op(op)
        self._now += 1
        exports = {key: view for value in exported for key, view in self._export(value)}
        self._wait_for(list(exports.values()))
        buffers = [buffer for buffer in self._buffers if buffer is not self.status.buffer]
        return Assembler(buffers, self.status.buffer, self._backend.allocators).assemble(self._drafts, exports, checks)

    def read(self, value: Value, order: Order | None = None, fit: Fit = "dense") -> View:
        return self._view(value, self._has_device, order, fit)

    def write(self, value: Value, order: Order | None = None, fit: Fit = "dense") -> View:
        return self._touch(self._room(value, self._has_device, self.order(value) if order is None else order, fit))

    def order(self, value: Value) -> Order:
        return CHANNELS_LAST if value in self._shared.channels_last else row_major(value.rank)

    def scratch(self, nbytes: Size) -> Address:
        return Address(Buffer(self._backend.space, nbytes))

    def constant(self, array: Array) -> Address:
        return Address(self._store(array, self._has_device))

    def launch(
        self,
        function: Size,
        struct: Struct,
        fields: Mapping[str, Any],
        grid: Sequence[Size] = (),
        block: Sequence[Size] = (),
        shared_bytes: Size = 0,
    ) -> None:
        arguments = struct.words(fields)
        for word in arguments:
            if isinstance(word, Address):
                self._use(word.buffer)
        head = [function, *[*grid, 1, 1, 1][:3], *[*block, 1, 1, 1][:3], shared_bytes, len(arguments)]
        self._drafts.append(Launch(head + arguments, self._label))

    def _plan_op(self, op: Op) -> None:
        if isinstance(op.operator, Alias):
            self._aliases[op.output] = op
        elif _is_native_concat(op):
            self._plan_concat(op)
        elif isinstance(op.operator, External):
            self._plan_external_call(op, op.operator)
        elif op.native and self._backend.launchers and (launcher := self._backend.launchers.find(op)):
            launcher(self, op, op.operator)
        else:
            self._plan_host_call(op)

    def _plan_concat(self, op: Op) -> None:
        for index, value in enumerate(op.inputs):
            source, target = self.read(value), self._part_of_concat(op, index)
            if source != target:
                self._copy(source, target)

    def _part_of_concat(self, op: Op, index: int) -> View:
        assert isinstance(op.operator, Concat)
        axis, key = op.operator.axis, (op.output, self._has_device)
        whole = self._views[key][0] if key in self._views else self._room(*key, self.order(op.output), "pitched")
        start = sum(value.shape[axis] for value in op.inputs[:index])
        offset = whole.layout.offset + start * whole.strides[axis]
        return whole.with_layout(Layout(op.inputs[index].shape, whole.strides, offset))

    def _plan_host_call(self, op: Op) -> None:
        inputs = [self._view(value, False) for value in op.inputs]
        self._wait_for(inputs)
        if isinstance(op.operator, Update) and op.inputs[0] in self._overwritable:
            outputs = []
            self._views[op.output, False] = [inputs[0]]
        else:
            outputs = [self._touch(self._room(value, False, self.order(value), "any")) for value in op.outputs]
        operator, label = op.operator, self._label

        def finish(assembler: Assembler) -> HostCall:
            sizes = {size: assembler.position(size) for size in operator.sizes()}
            return HostCall(operator, sizes, assembler.places(inputs), assembler.places(outputs), label)

        self._drafts.append(finish)

    def _plan_external_call(self, op: Op, operator: External) -> None:
        inputs = [self.read(value, row_major(value.rank)) for value in op.inputs]
        outputs, label = [self.write(value, row_major(value.rank)) for value in op.outputs], self._label
        self._drafts.append(lambda a: ExternalCall(operator.function, a.places(inputs), a.places(outputs), label))

    def _room(self, value: Value, on_device: bool, order: Order, fit: Fit) -> View:
        """Where a value is to be written: its place in a concatenation if that will do, or a buffer of its own."""
        view = None
        if (concat := self._concats.get(value)) and on_device == self._has_device:
            view = self._part_of_concat(concat, concat.inputs.index(value))
        if view is None or not view.fits(order, fit):
            view = _new_view(value, Space.DEVICE if on_device else Space.HOST, order)
        self._views[value, on_device] = [view]
        return view

    def _view(self, value: Value, on_device: bool, order: Order | None = None, fit: Fit = "dense") -> View:
        if (key := (value, on_device)) not in self._views:
            self._views[key] = [self._first_view(value, on_device)]
        views = self._views[key]
        for view in views:
            if order is None or view.fits(order, fit):
                return self._touch(view)
        assert order is not None
        views.append(_new_view(value, Space.DEVICE if on_device else Space.HOST, order))
        self._copy(views[0], views[-1])
        return views[-1]

    def _first_view(self, value: Value, on_device: bool) -> View:
        if not self._is_at(value, on_device):
            return self._upload(value) if on_device else self._download(value)
        if op := self._aliases.get(value):
            assert isinstance(op.operator, Alias)
            source = self._view(op.inputs[0], on_device)
            if (layout := op.operator.restride(source.layout, value.shape)) is None:
                source = self._view(op.inputs[0], on_device, row_major(op.inputs[0].rank))
                layout = op.operator.restride(Layout.dense(source.shape), value.shape)
                assert layout is not None
                layout = Layout(layout.shape, layout.strides, layout.offset + source.layout.offset)
            return source.with_layout(layout)
        key = (value, on_device)
        if value.data is not None:
            if key not in self._shared.constants:
                self._shared.constants[key] = self._store(value.data, on_device)
            return View(self._shared.constants[key], value.dtype, Layout.dense(value.shape))
        buffer = Buffer(Space.DEVICE if on_device else Space.HOST, imported=value)
        return View(buffer, value.dtype, Layout.dense(value.shape, self._shared.exported.get(key)))

    def _is_at(self, value: Value, on_device: bool) -> bool:
        """Whether the value can be had on that side without a transfer."""
        if (value, on_device) in self._views or (value, on_device) in self._shared.exported or value.data is not None:
            return True
        if value in self._aliases:
            return self._is_at(self._aliases[value].inputs[0], on_device)
        return not (on_device or (value, True) in self._views or (value, True) in self._shared.exported)

    def _upload(self, value: Value) -> View:
        source = self._view(value, False)
        self._wait_for([source])
        order = _kept_order(source)
        staging, target = self._staging(value, order), self._touch(_new_view(value, Space.DEVICE, order))
        self._drafts.append(lambda a: Upload(a.place(source), a.place(staging), a.place(target), value.name))
        return target

    def _download(self, value: Value, order: Order | None = None) -> View:
        order = _kept_order(self._view(value, True)) if order is None else order
        source, staging = self._view(value, True, order), self._staging(value, order)
        self._downloading.add(staging.buffer)
        self._drafts.append(lambda a: Download(a.place(source), a.place(staging), value.name))
        return staging

    def _staging(self, value: Value, order: Order) -> View:
        """The host cannot tell when a transfer is over without waiting, so no two share pinned memory."""
        view = self._touch(_new_view(value, Space.STAGING, order))
        view.buffer.first_use, view.buffer.last_use = 0, _FOREVER
        return view

    def _wait_for(self, views: Sequence[View]) -> None:
        if any(view.buffer in self._downloading for view in views):
            self._downloading.clear()
            self._drafts.append(lambda _: Wait())

    def _copy(self, source: View, target: View) -> None:
        self._touch(source)
        self._touch(target)
        if self._backend.launchers and target.buffer.space is self._backend.space:
            label, nbytes = self._label, 2 * product(target.shape) * target.dtype.itemsize
            self._label = Label(label.origin, "Copy", True, 0, nbytes)
            self._backend.copy(self, source, target)
            self._label = label
        else:
            self._wait_for([source])
            self._drafts.append(lambda a: HostCopy(a.place(source), a.place(target)))

    def _export(self, value: Value) -> Iterable[tuple[tuple[Value, bool], View]]:
        """The value's views for later stages, with their axes in memory order."""
        self._label = Label(Origin("result", value.name), "Copy")
        plain, on_device = value in self._shared.plain, self._has_device and not self._is_at(value, False)
        if plain and on_device:
            self._views[value, False] = [self._download(value, row_major(value.rank))]
        for side in [True] * on_device + [False] * (plain or not on_device):
            order = row_major(value.rank) if plain else _kept_order(self._view(value, side))
            view = self._view(value, side, order)
            view.buffer.last_use = _FOREVER
            self._shared.exported[value, side] = order
            shape = view.layout.permuted(order).shape
            yield (value, side), view.with_layout(Layout(shape, Layout.dense(shape).strides, view.layout.offset))

    def _store(self, array: Array, on_device: bool) -> Buffer:
        space = Space.DEVICE if on_device else Space.HOST
        return Buffer(space, fixed=self._shared.weights.store(array, self._backend.allocators[space]))

    def _touch(self, view: View) -> View:
        self._use(view.buffer)
        return view

    def _use(self, buffer: Buffer) -> None:
        self._buffers[buffer] = None
        buffer.first_use, buffer.last_use = min(buffer.first_use, self._now), max(buffer.last_use, self._now)


def _new_view(value: Value, space: Space, order: Order) -> View:
    return View(Buffer(space, value.type.count * value.dtype.itemsize), value.dtype, Layout.dense(value.shape, order))


def _kept_order(view: View) -> Order:
    """The order that spares a copy, or a transposing one."""
    plain = row_major(len(view.shape))
    return plain if view.layout.is_dense(plain) or 0 in view.strides else view.layout.likely_order()


def _is_native_concat(op: Op) -> bool:
    return op.native and isinstance(op.operator, Concat)


def _label(op: Op) -> Label:
    nbytes = sum(value.type.count * value.dtype.itemsize for value in op.inputs + op.outputs)
    return Label(op.origin, type(op.operator).__name__, op.native, op.flops, nbytes)
