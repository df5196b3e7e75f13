import re
import shlex
from pathlib import Path

from recordmill.cli.main import main


def test_the_commands_of_cron_and_systemd_run(pets, tmp_path, capsys):
    folder = Path(__file__).parents[1] / "examples/schedulers"
    text = "".join((folder / name).read_text() for name in ("crontab", "recordmill.service"))
    paths = {"/srv/photos": str(pets), "/srv/dataset": str(tmp_path)}
    commands = map(shlex.split, re.findall(r"/bin/recordmill ([^>\n]*)", text))
    assert [main([paths.get(word, word) for word in each]) for each in commands] == [0] * 4
    assert "Nothing changed" in capsys.readouterr().out
