"""What holds for descriptions of kernels and of stencils alike."""

from softhier.transformations.bsp.schedule import Schedule


def check_machine(schedule: Schedule) -> None:
    machine = schedule.machine
    if schedule.has_streams and not machine.has_links:
        raise schedule.error(
            f"it needs streams, but the NoC of {machine.name} has no links between clusters (no route from l1 to l1)"
        )
    if schedule.has_streams and schedule.has_credits and not machine.noc.flow_control:
        raise schedule.error(f"it asks for no barriers, but {machine.name} has no flow control")
