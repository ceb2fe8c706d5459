import pytest

from softhier.ir.blocks import Statement
from softhier.ir.walking import sites
from softhier.pipeline import default_pipeline
from softhier.sdfg.reading import read_program

import layers
from helpers import after, machine, simulate, with_steps


@pytest.mark.parametrize(("l1_bytes", "jobs_before"), [(65536, 1), (24576, 4)])
def test_transfers_start_after_the_first_vector_job_if_a_third_slot_fits(l1_bytes, jobs_before):
    arch = machine(mesh__x=2, mesh__y=1, l1__bytes=l1_bytes)
    sdfg = after("fuse,pin{kernel=compute_maximum dataflow=rows tile=8,256}", layers.softmax, arch, M=90, N=256)
    simulate(layers.softmax, with_steps(sdfg, default_pipeline()))
    looped = [site.leaf for site in sites(read_program(sdfg).body) if site.loops and isinstance(site.leaf, Statement)]
    load = next(at for at, own in enumerate(looped) if any(access.data == "x" for access in own.reads))
    assert sum(own.name.startswith("compute") for own in looped[:load]) == jobs_before
