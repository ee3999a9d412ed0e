import re
import socket

import pytest

from crosstrain._cli import main


def test_the_demo_learns_without_a_network(monkeypatch, capsys):
    monkeypatch.setattr(socket, "socket", None)
    assert main(["demo", "--epochs", "3"]) == 0
    output = capsys.readouterr().out
    assert "Epoch 3/3" in output and "read as 7" in output
    assert re.search(r" on \w+: [\d,]+ images a second", output)
    assert float(re.search(r"Held-out accuracy: (.*)% of 1,000 ", output)[1]) > 93


@pytest.mark.parametrize("option", ["--epochs=0", "--samples=-1"])
def test_a_count_below_one_is_refused(option, capsys):
    assert main(["demo", option]) == 1
    assert "expected 1 or more" in capsys.readouterr().err
