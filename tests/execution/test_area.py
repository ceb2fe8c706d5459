import pytest

from softhier.execution.area import area_by_component

from helpers import machine


def area(arch="softhier-4x4", **changes):
    return area_by_component(machine(arch, **changes))


def test_without_our_own_additions_it_is_softhiers_floor_plan():
    found = area(area__port_byte_kge=0, area__transposer_kge=0, area__hbm_byte_mm2=0)
    # For 32 x 16 multipliers, 5 cores, 4 vector units of 4 FPUs, 64 DMA entries and links of 1024 bits.
    kge = 100 + 512 * 8.59 + 5 * 151 + 4 * (215 + 4 * 142) + (7 + 64 * 6.5 + 1024 * 1.3 / 32) + (28 + 2 * 168)
    assert sum(found.values()) == pytest.approx(16 * (kge * 30 / 0.66 + 384 * 8192 * 0.021) / 1e6)


@pytest.mark.parametrize(
    ("changes", "component"),
    [
        ({"l1__bytes": 2**20}, "l1"),
        ({"l1__bytes_per_cycle": 1024}, "l1"),
        ({"mmu__rows": 64}, "mmu"),
        ({"mmu__formats__float16__rate": 2}, "mmu"),
        *(({"mmu__sparsity": mode}, "mmu") for mode in ("gate", "skip", "2:4")),
        ({"vector__bytes_per_cycle": 64}, "vector"),
        ({"dma__compression": "bitmask"}, "dma engine"),
        ({"hbm__channels__north": 4}, "hbm"),
    ],
)
def test_more_hardware_makes_its_own_component_larger(changes, component):
    usual, changed = area(), area(**changes)
    assert changed.pop(component) > usual.pop(component)
    assert changed == usual


def test_what_a_machine_lacks_takes_no_area():
    assert area("wafer-16x16")["mmu"] == area("softhier-noc512")["vector"] == 0 < area("cube-8")["l0c"]


@pytest.mark.parametrize("name", ["dma", "transposer"])
def test_a_buffer_may_have_the_name_of_an_engine(name):
    def with_buffer(name):
        routes = [*machine("softhier-4x4").routes, ("l1", name), (name, "l1")]
        return area(buffers={name: {"bytes": 65536, "bytes_per_cycle": 64}}, routes=routes)

    assert sum(with_buffer(name).values()) == sum(with_buffer("spare").values()) > sum(area().values())


def test_a_byte_costs_more_in_a_larger_memory_unless_the_file_gives_one_figure():
    def byte_pj(**changes):
        return machine(**changes).prices["memory_byte.l1"]

    assert byte_pj() == 0.2
    assert byte_pj(l1__bytes=4 * 384 * 1024) == pytest.approx(0.2 * 4**0.64)
    assert byte_pj(l1__bytes=2**22, energy__sram_byte_pj=0.3) == 0.3
