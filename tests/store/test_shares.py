from hypothesis import given
from hypothesis import strategies as st

from trawl._store.queue import share

hosts = st.sampled_from("abcdef")
rooms = st.dictionaries(hosts, st.integers(1, 5))


@given(st.integers(0, 30), rooms, st.lists(hosts))
def test_all_that_fits_is_shared_out_and_no_more(count, room, preferred):
    shares = share(count, room, preferred)
    assert sum(shares.values()) == min(count, sum(room.values()))
    assert all(0 < taken <= room[host] for host, taken in shares.items())


@given(st.integers(0, 30), rooms)
def test_no_host_with_room_falls_two_behind(count, room):
    shares = share(count, room, ())
    most = max(shares.values(), default=0)
    assert all(shares.get(host, 0) >= min(most - 1, room[host]) for host in room)


def test_the_preferred_come_first_and_then_those_that_waited():
    assert share(3, {"a": 4, "b": 4, "c": 4}, ["c", "c"]) == {"c": 2, "a": 1}
