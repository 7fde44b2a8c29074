"""`krites_context` around a `yield`, where blocks do not end in the order that they began."""

from contextvars import copy_context

from krites_core import Caller, krites_context


def tenants_seen(tenant):
    with krites_context(tenant=tenant):
        for _ in range(2):
            yield Caller.current().tenant


def test_generators_that_overlap_leave_no_tenant_behind():
    north, south = tenants_seen("north"), tenants_seen("south")
    assert (next(north), next(south)) == ("north", "south")
    list(north)
    list(south)
    assert Caller.current().tenant == ""


def test_a_generator_may_be_stepped_in_a_new_context_each_time():
    """As a web framework steps a streaming response."""
    stream = tenants_seen("north")
    assert [copy_context().run(next, stream, None) for _ in range(3)] == ["north", "", None]


def test_a_task_keeps_the_tenant_of_a_block_that_has_ended():
    with krites_context(tenant="north"):
        task = copy_context()
    assert (task.run(Caller.current).tenant, Caller.current().tenant) == ("north", "")
