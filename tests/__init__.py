import pytest

pytest.register_assert_rewrite("trawl.testing._conformance")
