"""Plans one segment: gives each value a view of some buffer, and each op its launches or its call to NumPy."""

import itertools
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from oarlock.ops.indexing import SetSlice
from oarlock.ops.movement import Concat
from oarlock.planning.assembly import Assembler, Draft, Launch
from oarlock.planning.backend import Backend
from oarlock.planning.consuming import Consumer
from oarlock.planning.launching import Address, Buffer, External, Fit, View
from oarlock.planning.structs import Struct
from oarlock.planning.weights import Weights
from oarlock.program.graph import Op, Origin
from oarlock.program.layout import CHANNELS_LAST, Layout, Order, row_major
from oarlock.program.operator import Alias, Update
from oarlock.program.sizes import Size, less, product, select
from oarlock.program.values import Array, Value
from oarlock.runtime.checks import Checks
from oarlock.runtime.memory import Space
from oarlock.runtime.plan import Segment
from oarlock.runtime.steps import Download, ExternalCall, HostCall, HostCopy, Label, Upload, Wait

_FOREVER = float("inf")


@dataclass
class ProgramState:
    """What the segments of a program have in common. Keys pair a value with whether it is on the device.

    Between segments a value lies dense, in the order that `exported` gives. One that no segment made is row-major, and
    `plain` values must be left so. `on_device` says where each is kept, and those in `read_on_host` are also sent down.
    """

    backend: Backend
    weights: Weights
    channels_last: Set[Value]
    plain: Set[Value]
    on_device: Set[Value]
    read_on_host: Set[Value]
    consumer: Consumer | None
    exported: dict[tuple[Value, bool], Order] = field(default_factory=dict)
    constants: dict[tuple[Value, bool], Buffer] = field(default_factory=dict)


@dataclass(frozen=True)
class BlockState:
    """What a block allows its segments.

    They may update `overwritable` values in place, and extend the first input of `appending` concatenations. `outer`
    values come from outside the enclosing loop: the run moves each across once, where a step would do so every time.
    """

    overwritable: Set[Value]
    appending: Set[Op]
    outer: Set[Value]


class SegmentPlanner:
    """Launchers see it as `Kernels`. Copies and transfers are made when something asks for them, and only then."""

    def __init__(self, shared: ProgramState, block: BlockState, ops: Sequence[Op]) -> None:
        self._shared, self._backend, self._block, self._ops = shared, shared.backend, block, ops
        self._has_device = shared.backend.space is Space.DEVICE
        self._views: dict[tuple[Value, bool], list[View]] = {}
        self._aliases: dict[Value, Op] = {}
        concats = (op for op in ops if isinstance(op.operator, Concat) and self._runner(self._side(op)).launchers)
        self._concats = {value: op for op in concats for value in op.inputs}
        self._appends: dict[tuple[Value, bool], Size] = {}
        self._buffers: dict[Buffer, None] = {}
        self._downloading: set[Buffer] = set()
        self._drafts: list[Draft] = []
        self.status, self.chip = Address(Buffer(shared.backend.space)), shared.backend.chip
        self._now = 0
        self._label = Label(Origin(), "")
        """Describes the op being planned, including the side on which it runs."""

    def plan(self, exported: Iterable[Value], checks: Checks, carried: Sequence[tuple[Value, Value]] = ()) -> Segment:
        """At its end, each of the `carried` parameters is overwritten with the result that it is paired with."""
        for op in self._ops:
            self._now += 1
            self._label = _label(op, self._side(op))
            self._plan_op(op)
            if self._shared.consumer:
                self._shared.consumer.planned(op)
        self._now += 1
        self._hand_back(carried)
        exports = {key: view for value in exported for key, view in self._export(value)}
        self._wait_for(list(exports.values()))
        buffers = [buffer for buffer in self._buffers if buffer is not self.status.buffer]
        assembler = Assembler(buffers, self.status.buffer, self._backend.allocators)
        return assembler.assemble(self._drafts, exports, self._appends, checks)

    def read(self, value: Value, order: Order | None = None, fit: Fit = "dense") -> View:
        return self._view(value, self._label.on_device, order, fit)

    def write(self, value: Value, order: Order | None = None, fit: Fit = "dense") -> View:
        return self._touch(self._room(value, self._label.on_device, self.order(value) if order is None else order, fit))

    def update(self, op: Op, order: Order | None = None) -> View:
        if op.inputs[0] in self._block.overwritable:
            self._views[op.output, self._label.on_device] = [target := self.read(op.inputs[0], order)]
        else:
            self._copy(self.read(op.inputs[0]), target := self.write(op.output, order))
        return target

    def order(self, value: Value) -> Order:
        return CHANNELS_LAST if value in self._shared.channels_last else row_major(value.rank)

    def scratch(self, nbytes: Size) -> Address:
        return Address(Buffer(_space(self._label.on_device), nbytes))

    def constant(self, array: Array) -> Address:
        return Address(self._store(array, self._label.on_device))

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
        addresses = [word for word in arguments if isinstance(word, Address)]
        self._wait_for(addresses)
        for address in addresses:
            self._use(address.buffer)
        head = [function, *[*grid, 1, 1, 1][:3], *[*block, 1, 1, 1][:3], shared_bytes, len(arguments)]
        self._drafts.append(Launch(head + arguments, self._label))

    def _side(self, op: Op) -> bool:
        return self._has_device and (op.native or isinstance(op.operator, External))

    def _runner(self, on_device: bool) -> Backend:
        return self._backend if on_device else self._backend.host or self._backend

    def _plan_op(self, op: Op) -> None:
        launchers = self._runner(self._label.on_device).launchers
        if isinstance(op.operator, Alias):
            self._aliases[op.output] = op
        elif isinstance(op.operator, External):
            self._plan_external_call(op, op.operator)
        elif launchers and isinstance(op.operator, Concat):
            self._plan_concat(op)
        elif launchers and isinstance(op.operator, SetSlice):
            self._plan_set_slice(op, op.operator)
        elif launchers and (launcher := launchers.find(op)):
            launcher(self, op, op.operator)
        else:
            self._plan_host_call(op)

    def _plan_set_slice(self, op: Op, operator: SetSlice) -> None:
        values, target = self.read(op.inputs[1]), self.update(op)
        layout = target.layout
        for axis, (start, step, size) in enumerate(zip(operator.starts, operator.steps, values.shape, strict=True)):
            layout = layout.narrowed(axis, start, size, select(less(1, size), step, 1))
        self._copy(values, target.with_layout(layout))

    def _plan_concat(self, op: Op) -> None:
        parts = [(self.read(value), self._part_of_concat(op, index)) for index, value in enumerate(op.inputs)]
        skipped = int(op in self._block.appending)
        self._copy_all([(source, target) for source, target in parts[skipped:] if source != target])

    def _part_of_concat(self, op: Op, index: int) -> View:
        assert isinstance(op.operator, Concat)
        axis, key = op.operator.axis, (op.output, on_device := self._side(op))
        if key not in self._views and op in self._block.appending:
            self._views[key] = [self._view(op.inputs[0], on_device).with_layout(Layout.dense(op.output.shape))]
            self._appends[op.inputs[0], on_device] = op.output.type.count * op.output.dtype.itemsize
        whole = self._views[key][0] if key in self._views else self._room(*key, self.order(op.output), "pitched")
        start = sum(value.shape[axis] for value in op.inputs[:index])
        offset = whole.layout.offset + start * whole.strides[axis]
        return whole.with_layout(Layout(op.inputs[index].shape, whole.strides, offset))

    def _plan_host_call(self, op: Op) -> None:
        inputs = [self._view(value, False) for value in op.inputs]
        self._wait_for(inputs)
        if isinstance(op.operator, Update) and op.inputs[0] in self._block.overwritable:
            outputs = []
            self._views[op.output, False] = [inputs[0]]
        else:
            outputs = [self._touch(self._room(value, False, self.order(value), "any")) for value in op.outputs]
        operator, label = op.operator, replace(self._label, native=False)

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
        if (concat := self._concats.get(value)) and on_device == self._side(concat):
            view = self._part_of_concat(concat, concat.inputs.index(value))
        if view is None or not view.fits(order, fit):
            view = _new_view(value, _space(on_device), order)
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
        views.append(_new_view(value, _space(on_device), order))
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
        buffer = Buffer(_space(on_device), imported=value)
        order = self._shared.exported.get(key) or self._shared.exported.get((value, not on_device))
        return View(buffer, value.dtype, Layout.dense(value.shape, order))

    def _is_at(self, value: Value, on_device: bool) -> bool:
        """Whether the value can be had on that side without a transfer."""
        if (value, on_device) in self._views or (value, on_device) in self._shared.exported or value.data is not None:
            return True
        if value in self._block.outer:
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
        """Pinned memory for one transfer. It is never reused in the segment, as that would take a wait."""
        view = self._touch(_new_view(value, Space.STAGING, order))
        view.buffer.first_use, view.buffer.last_use = 0, _FOREVER
        return view

    def _wait_for(self, views: Sequence[View | Address]) -> None:
        if any(view.buffer in self._downloading for view in views):
            self._downloading.clear()
            self._drafts.append(lambda _: Wait())

    def _copy(self, source: View, target: View) -> None:
        self._copy_all([(source, target)])

    def _copy_all(self, copies: Sequence[tuple[View, View]]) -> None:
        """Copies, from a source to a target, of which none reads what another writes."""
        for on_device, group in itertools.groupby(copies, lambda pair: pair[1].buffer.space is Space.DEVICE):
            pairs = [(self._touch(source), self._touch(target)) for source, target in group]
            if (runner := self._runner(on_device)).launchers:
                label, nbytes = self._label, sum(2 * product(view.shape) * view.dtype.itemsize for _, view in pairs)
                self._label = Label(label.origin, "Copy", True, 0, nbytes, on_device)
                runner.copy(self, pairs)
                self._label = label
            else:
                self._drafts += [partial(_host_copy, *pair) for pair in pairs]

    def _hand_back(self, carried: Sequence[tuple[Value, Value]]) -> None:
        """Copy results over parameters. Those on the device go first, so that one wait covers everything."""
        self._label = Label(Origin("result", "carried"), "Copy")
        copies = []
        for parameter, result in sorted(carried, key=lambda pair: pair[0] not in self._shared.on_device):
            on_device = parameter in self._shared.on_device
            if (source := self._view(result, on_device)) != (target := self._view(parameter, on_device)):
                copies.append((result, source, target))
        overwritten = {target.buffer for _, _, target in copies}
        for index, (result, source, target) in enumerate(copies):
            if source.buffer in overwritten:  # As when a step swaps two values.
                self._copy(source, spare := _new_view(result, source.buffer.space, row_major(result.rank)))
                copies[index] = result, spare, target
        self._copy_all([(source, target) for _, source, target in copies])

    def _export(self, value: Value) -> Iterable[tuple[tuple[Value, bool], View]]:
        """The value's views for later stages, with their axes in memory order."""
        self._label = Label(Origin("result", value.name), "Copy")
        shared, on_device = self._shared, value in self._shared.on_device
        order = row_major(value.rank) if value in shared.plain else _kept_order(self._view(value, on_device))
        if on_device and value in shared.read_on_host and not self._is_at(value, False):
            self._views[value, False] = [self._download(value, order)]
        on_host = not on_device or value in shared.read_on_host or (value, False) in self._views
        for side in [True] * on_device + [False] * on_host:
            view = self._view(value, side, order)
            view.buffer.last_use = _FOREVER
            shared.exported[value, side] = order
            shape = view.layout.permuted(order).shape
            yield (value, side), view.with_layout(Layout(shape, Layout.dense(shape).strides, view.layout.offset))

    def _store(self, array: Array, on_device: bool) -> Buffer:
        space = _space(on_device)
        return Buffer(space, fixed=self._shared.weights.store(array, self._backend.allocators[space]))

    def _touch(self, view: View) -> View:
        self._use(view.buffer)
        return view

    def _use(self, buffer: Buffer) -> None:
        self._buffers[buffer] = None
        buffer.first_use, buffer.last_use = min(buffer.first_use, self._now), max(buffer.last_use, self._now)


def _space(on_device: bool) -> Space:
    return Space.DEVICE if on_device else Space.HOST


def _host_copy(source: View, target: View, assembler: Assembler) -> HostCopy:
    return HostCopy(assembler.place(source), assembler.place(target))


def _new_view(value: Value, space: Space, order: Order) -> View:
    return View(Buffer(space, value.type.count * value.dtype.itemsize), value.dtype, Layout.dense(value.shape, order))


def _kept_order(view: View) -> Order:
    """The order in which the view is dense or nearly so, which makes a copy of it needless or cheap."""
    plain = row_major(len(view.shape))
    return plain if view.layout.is_dense(plain) or 0 in view.strides else view.layout.likely_order()


def _label(op: Op, on_device: bool) -> Label:
    nbytes = sum(value.type.count * value.dtype.itemsize for value in op.inputs + op.outputs)
    return Label(op.origin, type(op.operator).__name__, True, op.flops, nbytes, on_device)
