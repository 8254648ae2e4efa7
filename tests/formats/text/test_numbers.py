import numpy as np
import pytest

from torch_minddata.core.errors import RowError
from torch_minddata.formats.strings import StringArray
from torch_minddata.formats.text.numbers import parse_number_column


@pytest.mark.parametrize("default", [0, 0.0])
@pytest.mark.parametrize("text", ["-", ".", "-.", "1.2.3", "1-", "--1", "1_0", "/", ":"])
def test_invalid_number_is_reported_at_its_position_in_the_batch(text, default):
    fields = StringArray.from_strings([text, "", "1"])
    with pytest.raises(RowError, match="column 'x' holds") as error_info:
        parse_number_column("x", fields, np.array([2, 1, 2, 0]), default, fields.take)
    assert error_info.value.position == 3


def test_integers_have_the_whole_int64_range():
    expected = [-(2**63), 2**63 - 1, 10**18 - 1, 10**18]
    fields = StringArray.from_strings([*map(str, expected), str(2**63)])
    assert parse_number_column("x", fields, np.arange(4), 0, fields.take).tolist() == expected
    with pytest.raises(RowError, match="at most 64 bits"):
        parse_number_column("x", fields, np.arange(5), 0, fields.take)
