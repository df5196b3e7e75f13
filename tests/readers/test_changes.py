"""What `diff`, a dry run and a later build each say of the examples that differ."""

import json

from recordmill.cli.main import main
from support import rows, write


def said_by_all(capsys, output, *build):
    """Return the lines that name examples. All three commands must give the same."""
    said = []
    for command in [*build, "--dry-run"], build, ["diff", output]:
        capsys.readouterr()
        assert main(list(map(str, command))) == 0
        lines = map(str.strip, capsys.readouterr().out.splitlines())
        said.append([line for line in lines if line[:2] in ("+ ", "~ ", "- ")])
    assert said[0] == said[1] == said[2]
    return said[0]


def test_photos(nights, capsys):
    nights.add(*(f"cat/{n}.jpg" for n in range(9)), "dog/9.jpg")
    build = "images", nights.source, nights.output, "--val-ratio=0"
    main(list(map(str, build)))
    nights.add("dog/new.jpg", "cat/0.jpg")
    nights.move("cat/1.jpg", "dog/1.jpg")
    (nights.source / "cat/2.jpg").unlink()
    write(nights.source, {"cat/3.jpg": "", "fix.csv": "key,exclude\ncat/4.jpg,true"})
    build += ("--corrections", nights.source / "fix.csv")
    assert said_by_all(capsys, nights.output, *build) == [
        "+ dog/new.jpg (train, dog)",
        "~ cat/0.jpg (train, cat, new content)",
        "~ dog/1.jpg (train, label cat -> dog, was cat/1.jpg)",
        "- cat/2.jpg (train, cat): deleted",
        "- cat/3.jpg (train, cat): still there, but unreadable or invalid: the file is empty",
        "- cat/4.jpg (train, cat): --corrections excludes it",
    ]
    (nights.source / "cat/5.jpg").unlink()
    main([*map(str, build), "--json", "--keep=1"])
    changes = json.loads(capsys.readouterr().out)["changes"]
    (removed,) = changes["examples"]["removed"]
    assert (changes["added"], removed["old_label"], removed["cause"]) == (0, "cat", "deleted")


def test_rows(nights, capsys):
    write(nights.source, {"t.csv": rows(0, 6)})
    build = "table", nights.source, nights.output, "--label=kind", "--key=id", "--val-ratio=0"
    main(list(map(str, build)))
    write(nights.source, {"t.csv": rows(1, 7).replace("0.5,a", "0.5,b")})
    expected = ["+ 6 (train, a)", "~ 2 (train, label a -> b)", "- 0 (train, a)"]
    assert said_by_all(capsys, nights.output, *build) == expected
