"""The passes that only this backend runs, in order. Chains are formed last, from the convolutions that are left."""

from oarlock.backends.cpu.passes.chain_convs import chain_convs
from oarlock.backends.cpu.passes.pad_nms import pad_nms
from oarlock.backends.cpu.passes.use_integers import use_integers
from oarlock.backends.cpu.passes.widen_thin_convs import widen_thin_convs

PASSES = (use_integers, pad_nms, widen_thin_convs, chain_convs)
