"""Where a loop's carried values live from one step to the next, on the host or on the device."""

from collections.abc import Mapping
from typing import Any

from oarlock.program.values import Value
from oarlock.runtime.located import Located, Traffic
from oarlock.runtime.memory import Region
from oarlock.runtime.scope import Arenas


class Loop:
    """A step works in one of two step scopes, and reads what the step before left in the other.

    Values that a step overwrites or appends to have memory of their own in `outer`, the arenas that the loop stands
    in. `overwritten` gives the positions of the former, and whether each is on the device.
    """

    def __init__(
        self, traffic: Traffic, pair: list[Arenas], outer: Arenas, carried: list[Any], overwritten: Mapping[int, bool]
    ) -> None:
        self._traffic, self._outer = traffic, outer
        self._current, self._previous = pair
        self._rooms: dict[Value, tuple[Region, int]] = {}
        self.carried = [
            traffic.copied(each, outer, overwritten[index])
            if index in overwritten and isinstance(each, Located)
            else each
            for index, each in enumerate(carried)
        ]

    def next_scope(self) -> Arenas:
        self._traffic.synchronize()  # The step scope's pinned memory is about to be written again.
        self._current, self._previous = self._previous, self._current
        self._current.reset()
        return self._current

    def room_for(self, parameter: Value, tensor: Located, on_device: bool, nbytes: int) -> Region:
        """Memory that starts with the tensor and can hold `nbytes`. It doubles, so the tensor is seldom copied."""
        region, size = self._rooms.get(parameter, (None, 0))
        if region is None or nbytes > size or region.address != tensor.address(on_device):
            region = self._traffic.take(self._outer, on_device, size := 2 * nbytes)
            self._traffic.copy(tensor, Located.at(region, tensor.dtype, tensor.shape, self._outer))
            self._rooms[parameter] = region, size
        return region

    def carry(self, results: list[Any]) -> list[Any]:
        """Keep a step's first results for the next, and return the others."""
        count = len(self.carried)
        self.carried = [self._moved(each, self._previous, self._current) for each in results[:count]]
        return results[count:]

    def finish(self) -> list[Any]:
        return [self._moved(each, self._current, self._outer) for each in self.carried]

    def _moved(self, tensor: Any, source: Arenas, target: Arenas) -> Any:
        """The tensor with nothing left in `source`, which is about to be used again."""
        if not isinstance(tensor, Located):
            return tensor
        addresses = tensor.address(False), tensor.device
        host_stays, device_stays = (each is not None and not source.holds(each) for each in addresses)
        if not (host_stays or device_stays):
            return self._traffic.copied(tensor, target, tensor.device is not None)
        if tensor.arenas is not source and host_stays + device_stays + addresses.count(None) == 2:
            return tensor
        host, device = tensor.host if host_stays else None, tensor.device if device_stays else None
        return Located(tensor.dtype, tensor.shape, target, host, device)
