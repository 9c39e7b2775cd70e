import pytest

from annotated_transformer.cli.commands import _run


@pytest.mark.parametrize(
    "command", ["inspect --data synthetic --data=a", "train --data a --out b --valid c --valid d"]
)
def test_a_second_source_is_never_dropped(command):
    status, message = _run(command.split())
    assert status == 2 and "given twice" in message
