"""The manual's lists agree with the code."""

import re

import pytest

from rescind_schema.stored.rows import Policy
from rescind_schema.stored.vocabulary import Hold, State
from tests.integrations.reference_page import PAGE, filled


def test_the_reference_lists_every_method_and_command():
    page = PAGE.read_text("utf-8")
    assert filled(page) == page, "run: python -m tests.integrations.reference_page"
    assert "`heal`" in page and "`rescind token create`" in page


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("concepts.md", {*Policy.__struct_fields__} - {"off_chosen"}),
        ("concepts.md", State),
        ("repair.md", Hold),
    ],
    ids=["policy", "states", "holds"],
)
def test_a_table_explains_each(page, names):
    first_cells = re.findall(r"^\| (.+?) \|", PAGE.with_name(page).read_text("utf-8"), re.M)
    assert [name for name in names if f"`{name}`" not in " ".join(first_cells)] == []
