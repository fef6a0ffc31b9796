import pytest

from bcde_tf.cli.main import build_parser


@pytest.mark.parametrize("command", ["demo", "train", "predict", "evaluate", "sample"])
def test_each_command_prints_its_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        build_parser().parse_args([command, "--help"])
    assert f"bcde {command}" in capsys.readouterr().out
