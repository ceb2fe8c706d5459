"""What the control thread and the latencies add to the work itself. Every estimate takes these from here."""

import math
from typing import Any

import numpy as np

from softhier.arch import Machine
from softhier.ir.blocks import Push

_SHARPNESS = 6  # of the bend where two engines take equally long, since their jobs never interlock exactly


def start_cycles(machine: Machine) -> float:
    """Between two jobs of a unit."""
    return 4 * machine.scalar.call_cycles + machine.control.job_cycles + 3 * machine.control.wait_cycles


def job_overhead(machine: Machine) -> float:
    """For a job that nothing overlaps with: the control thread also works out its arguments."""
    return start_cycles(machine) + machine.control.job_cycles + machine.control.product_cycles


def guard_overhead(machine: Machine) -> float:
    """For a job in a loop that stands for several: the test whether its turn has come, and its own loops' counters."""
    return machine.control.loop_cycles + 3 * machine.control.operator_cycles


def message_overhead(machine: Machine) -> float:
    """For a push and its pop."""
    control = machine.control
    return control.push_cycles + control.grant_cycles + 2 * control.wait_cycles + machine.noc.collective_cycles


def credit_overhead(machine: Machine, members: Any) -> Any:
    """Before a multicast to that many clusters, the sender looks at the credit of each."""
    return (members - 1) * machine.control.wait_cycles * machine.noc.flow_control


def push_overhead(machine: Machine, push: Push) -> float:
    """For its credits. Cluster (0, 0) stands for the sender, since all groups of a push are alike."""
    masks = zip(machine.mesh.shape, push.group or (-1, -1), strict=True)
    return float(credit_overhead(machine, math.prod(np.sum(np.arange(side) & mask == 0) for side, mask in masks)))


def redistribution_overhead(machine: Machine) -> float:
    """For one step, in which a cluster works out what it sends and receives, and with whom."""
    return 4 * message_overhead(machine)


def fetch_overhead(machine: Machine) -> float:
    """For a small transfer from or to HBM that nothing overlaps with. It also waits for those of other clusters."""
    return 3 * machine.hbm_latency + machine.control.transfer_cycles + machine.control.strided_cycles


def piece_overhead(machine: Machine) -> float:
    """For each of the transfers into which a loop cuts one tile, with its addresses."""
    return 2 * (machine.control.transfer_cycles + machine.control.strided_cycles)


def kernel_overhead(machine: Machine) -> float:
    """For a kernel's first loads, its first job and its last store, and the barrier after it."""
    return 3 * fetch_overhead(machine) + 2 * job_overhead(machine) + machine.noc.barrier_cycles


def overlapped(*cycles: Any) -> Any:
    """Of engines that work side by side: a little more than the longest takes. They may be arrays of candidates."""
    return sum(np.power(own + 0.0, _SHARPNESS) for own in cycles) ** (1 / _SHARPNESS)
