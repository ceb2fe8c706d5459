"""Says what holds a part of a program back, and what would make it faster.

A remedy is given only where the counts show that it helps. tests/execution/test_advice.py follows each one.
"""

import shlex
from dataclasses import dataclass, field

from softhier.arch import Machine
from softhier.arch.sizes import show_bytes
from softhier.sdfg.notes import Widening
from softhier.sim.ledger import Ledger

_NEAR = 0.8  # A part that reaches this share of a bound counts as limited by it.
_MOST = 0.7  # An engine that is busy for this share of the time sets the pace.
_SHORT = 20  # A part of fewer HBM latencies than this cannot hide its first load and its last store.
_FEW = 0.3  # More vector units do not help jobs below this share of the peak, whose rows are mostly too short.
_MOST_UNITS = 64  # vector units in a cluster
_UNITS = {"mmu": "MMUs", "vector": "vector units"}
_LEAVE_THE_TILE = "Its tile was given: let the compiler choose one."


@dataclass(frozen=True)
class Advice:
    cause: str  # a name for this kind of advice
    text: str
    changes: dict[str, int] = field(default_factory=dict)  # to the machine's keys, that make the part faster

    def __str__(self) -> str:
        flags = " ".join(f"--set {shlex.quote(f'{key}={value}')}" for key, value in self.changes.items())
        return f"{self.text} Try {flags}." if flags else self.text


@dataclass(frozen=True)
class Circumstances:
    """What the compiler knows about a part, beside the simulator's counts."""

    widenings: list[Widening]  # the lines because of which it computes in a wider format than the inputs have
    scalar_reason: str | None  # why it is not on a faster unit
    has_given_tile: bool
    is_kept_row_major: bool  # The user has told place-hbm not to spread the arrays.


@dataclass(frozen=True)
class Adviser:
    machine: Machine
    ledger: Ledger
    bounds: dict[str, float]
    cycles: int
    known: Circumstances

    def share(self, engine: str) -> float:
        """Of the part's time, in the cluster where that engine is busiest."""
        return self.ledger.times[engine].most / self.cycles

    def advice(self) -> Advice:
        if not self.ledger.active_cycles:
            return Advice("not-run", "It did not run.")
        bound, unit = max(self.bounds, key=self.bounds.__getitem__), max(_UNITS, key=self.share)
        is_scalar = self.share("scalar") >= max(_MOST / 2, self.share(unit))
        is_short = self.cycles < _SHORT * self.machine.hbm_latency
        if self.known.widenings and not is_short:
            widening, lines = self.known.widenings[0], " and ".join(own.source for own in self.known.widenings)
            text = f"It runs in {widening.wide}, although the inputs are {widening.narrow}."
            return Advice(
                "widening", f"{text} If that is an accident, keep the values in {widening.narrow} at {lines}."
            )
        if self.bounds[bound] >= _NEAR * self.cycles:
            return self._at_peak(bound)
        if is_scalar:
            reason = f": {self.known.scalar_reason}" if self.known.scalar_reason else ""
            return Advice("scalar", f"The scalar cores compute for {self.share('scalar'):.0%} of its time{reason}.")
        if self.share(unit) >= _MOST:
            return self._busy_unit(unit)
        if self.share("thread") >= _MOST:
            text = (
                f"The control thread spends {self.share('thread'):.0%} of the time starting small jobs and transfers."
            )
            return self._about_tiles("control", text)
        if is_short:
            return Advice("short", "It is too short to hide its first load and its last store.")
        if self.bounds["noc"] >= max(_MOST * self.cycles, self.bounds["hbm"]):
            return self._at_peak("noc")
        # A trickle of transfers keeps the HBM in use too, so it is to blame only where the units mostly wait.
        if self.ledger.hbm_cycles >= _MOST * self.cycles and self.share(unit) < max(
            0.5, self.bounds["hbm"] / self.cycles
        ):
            return self._busy_hbm()
        if min(map(self.share, _UNITS)) >= 1 - _MOST:
            mmu, vector = map(self.share, _UNITS)
            text = f"The MMUs work for {mmu:.0%} of the time, and the vector units for {vector:.0%}."
            return Advice("both-units", f"{text} Otherwise they wait for each other, or for transfers.")
        text = f"The {_UNITS[unit]} work for only {self.share(unit):.0%} of the time."
        return Advice("waiting", f"{text} Otherwise they wait for transfers, or for the control thread.")

    def _faster(self, bound: str) -> dict[str, int]:
        """The keys that double this peak."""
        machine, links = self.machine, {"noc.link_bytes": 2 * self.machine.noc.link_bytes}
        if bound == "mmu" and machine.mmu:
            most = _MOST * sum(self.ledger.actions.mmu_macs.values())  # A larger array must be filled to be of use.
            if self.ledger.wide_macs >= most:
                return {"mmu.columns": 2 * machine.mmu.columns}
            return {"mmu.rows": 2 * machine.mmu.rows} if self.ledger.tall_macs >= most else {}
        if bound == "vector" and machine.vector:
            return {"vector.bytes_per_cycle": 2 * machine.vector.bytes_per_cycle}
        has_fast_links = machine.hbm_bytes_per_cycle == machine.hbm.bytes_per_cycle
        if bound == "hbm" and has_fast_links:  # Otherwise the links to it are the limit.
            return {"hbm.channel_bytes_per_cycle": 2 * machine.hbm.channel_bytes_per_cycle}
        return links

    def _at_peak(self, bound: str) -> Advice:
        subject = {"hbm": "HBM's bandwidth limits", "noc": "busiest link limits"}.get(bound) or f"{_UNITS[bound]} limit"
        return Advice(f"{bound}-peak", f"The {subject} it.", self._faster(bound))

    def _about_tiles(self, cause: str, text: str) -> Advice:
        """The compiler's own tile is the best that it knows, so only a given one is worth changing."""
        return Advice(cause, f"{text} {_LEAVE_THE_TILE}" if self.known.has_given_tile else text)

    def _busy_unit(self, unit: str) -> Advice:
        """Names the largest of three losses: to idle clusters, within the jobs, and between the jobs."""
        time, clusters, mmu, ledger = self.ledger.times[unit], self.machine.mesh.clusters, self.machine.mmu, self.ledger
        balance, busy = time.total / clusters / time.most, self.share(unit)
        yielded = self.bounds[unit] * clusters / time.total
        if balance <= min(yielded, busy) and time.clusters < clusters:
            return self._about_tiles("idle-clusters", f"Only {time.clusters} of {clusters} clusters have work.")
        if balance <= min(yielded, busy):
            return self._about_tiles("uneven", f"The mean cluster has {balance:.0%} of the busiest cluster's work.")
        if busy < yielded:
            text = f"The {_UNITS[unit]} work for {busy:.0%} of the time, and otherwise wait for tiles or between jobs."
            return Advice(f"{unit}-mostly", text, self._faster(unit))
        if unit == "vector" and yielded < _FEW:
            text = f"The vector units are busy, but their jobs reach only {yielded:.0%} of the peak."
            return Advice("vector-short", text)
        if unit == "vector" or not mmu:
            text = f"The vector units' jobs reach {yielded:.0%} of the peak: their instructions wait for one another."
            units = self.machine.vector.units if self.machine.vector else 0
            return Advice("vector-stalls", text, {"vector.units": 2 * units} if units <= _MOST_UNITS // 2 else {})
        if mmu.sparsity == "skip" and ledger.gated_macs + ledger.skipped_macs > ledger.effectual_macs / 10:
            text = f"The MMUs' jobs are {yielded:.0%} effectual: packing leaves gaps, and zeros are fetched too."
            return Advice("skipping-gaps", text)
        block = f"{mmu.rows} x {mmu.columns * (mmu.pipeline + 1)}"
        text = f"The MMUs' jobs reach {yielded:.0%} of the peak: they are short, or do not fill blocks of {block}."
        return self._about_tiles("padding", text)

    def _busy_hbm(self) -> Advice:
        machine, ledger = self.machine, self.ledger
        rate, latency = machine.hbm_bytes_per_cycle, machine.hbm_latency
        busiest = ledger.busiest_controller_bytes * len(machine.controllers) / rate
        if busiest >= _MOST * self.cycles > self.bounds["hbm"]:
            text = f"One HBM controller carries {busiest / self.bounds['hbm']:.1f} times its share."
            if self.known.is_kept_row_major:
                return Advice("row-major", f"{text} Let place-hbm spread the arrays: drop its option layout.")
            return Advice("one-controller", text, self._faster("hbm"))
        if (in_flight := ledger.hbm_byte_cycles / ledger.hbm_cycles) >= _NEAR * rate * latency:
            delivered = self.bounds["hbm"] / ledger.hbm_cycles
            if delivered >= _NEAR:
                text = f"The HBM works near its peak for {ledger.hbm_cycles / self.cycles:.0%} of the time."
                return Advice("hbm-mostly", text, self._faster("hbm"))
            text = (
                f"While in use, the HBM delivers {delivered:.0%} of its peak: requests meet in its channels and banks."
            )
            return Advice("hbm-conflicts", text)
        text = (
            f"Too few bytes are in flight to hide the HBM's latency: {show_bytes(round(in_flight))}, "
            f"where {latency} cycles need {show_bytes(rate * latency)}."
        )
        allowed = ledger.times["dma"].clusters * machine.noc.outstanding_flits * machine.noc.link_bytes
        if in_flight >= _MOST * allowed:
            return Advice("few-flits", text, {"noc.outstanding_flits": 2 * machine.noc.outstanding_flits})
        return self._about_tiles("latency", text)
