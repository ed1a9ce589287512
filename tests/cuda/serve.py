"""`oarlock` on the double. SIGUSR1 leaves the device 1 MiB more, and SIGUSR2 breaks it."""

import signal

from oarlock_service.cli import main
from tests.cuda.double.machine import ILLEGAL_ADDRESS, Machine
from tests.cuda.support import install


def sabotage(number, _):
    if number == signal.SIGUSR1:
        machine.capacity = machine.allocated(0) + (1 << 20)
    else:
        machine.coming_error = ILLEGAL_ADDRESS
    print(f"{signal.Signals(number).name} arrived", flush=True)


if __name__ == "__main__":
    install(machine := Machine())
    signal.signal(signal.SIGUSR1, sabotage)
    signal.signal(signal.SIGUSR2, sabotage)
    main()
