"""The server of `view`, as its page talks to it. A browser test uses the page itself."""

import http.client
import io
import json
import socket
import subprocess
import sys
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

import recordmill
from cleaning_support import copy_of, scenes
from recordmill import Images, Table, UsageError
from report_support import serving
from support import encoded, noise, write

pytestmark = pytest.mark.usefixtures("here", "in_sequence")

JSON = {"Content-Type": "application/json"}


def request(address, path="", body=None, headers=(), **query):
    url = urllib.parse.urlsplit(address)
    connection = http.client.HTTPConnection(url.netloc)
    target = f"{url.path}{path}?{urllib.parse.urlencode(query)}"
    connection.request("GET" if body is None else "POST", target, body, dict(headers))
    with connection.getresponse() as response:
        found = response.status, response.read()
    connection.close()
    return found


def ask(address, path, **query):
    status, data = request(address, path, **query)
    assert status == 200, data
    return json.loads(data)


def keys(address, **query):
    return [it["key"] for it in ask(address, "examples", count=1000, **query)["items"]]


def change(address, changes):
    return ask(address, "corrections", body=json.dumps(changes), headers=JSON)


def photos(**settings):
    source = Images(write("in", scenes(12) | {"cat/copy.jpg": copy_of(0)}), size=16)
    return recordmill.build(source, "out", **settings)


def people(**settings):
    rows = "".join(f"P{n},{(n * 7) % 300},{'abc'[n % 3]}\n" for n in range(300))
    write(".", {"t.csv": "name,age,kind\n" + rows})
    return recordmill.build(Table("t.csv", label="kind", key="name"), "out", shards=3, **settings)


def test_filters_orders_pages_and_counts_agree_with_the_records():
    data = people()
    rows = [it | {"split": name} for name in data for it in data[name]]
    with serving("out") as address:
        pages = (ask(address, "examples", start=at, count=70)["items"] for at in range(0, 300, 70))
        assert [(it["key"], it["cells"]) for page in pages for it in page] == [
            (it["name"], [it["age"]]) for it in rows
        ]
        query = {"search": "p1", "where": "age > 99", "class": "b", "split": "train"}
        found = [it for it in rows if "P1" in it["name"] and it["age"] > 99 and it["kind"] == 1]
        train = sorted((it for it in found if it["split"] == "train"), key=lambda it: -it["age"])
        assert keys(address, sort="-age", **query) == [it["name"] for it in train]
        counts = ask(address, "counts", **query)
        assert counts["split"] == {"train": len(train), "val": len(found) - len(train)}
        assert counts["class"]["b"] == len(train) > 0
        for wrong in {"where": "agee > 1"}, {"sort": "agee"}, {"start": -1}, {"count": 10**6}:
            assert request(address, "examples", **wrong)[0] == 400


def test_only_its_own_page_gets_an_answer():
    photos()
    with serving("out") as address:
        host, body = urllib.parse.urlsplit(address).netloc, '{"cat/0.jpg": {"exclude": true}}'
        assert host.startswith("127.0.0.1:")
        assert request(address, headers={"Host": "localhost:9000"})[0] == 200  # Through a tunnel.
        assert request(f"http://{host}/")[0] == request(f"{address[:-2]}/", "examples")[0] == 403
        for headers in {"Host": "other.example"}, {"Origin": "http://127.0.0.1:1"}:
            assert request(address, headers=headers)[0] == 403
            assert request(address, "corrections", body, JSON | headers)[0] == 403
        assert request(address, "corrections", body, {"Content-Type": "text/plain"})[0] == 415
        for path in "../out/v0001/schema.json", "examples/99", "examples/99/picture0":
            assert request(address, path)[0] == 404
    assert not Path("out/corrections.csv").exists()


def test_changes_from_many_tabs_last_through_builds():
    people()
    with serving("out") as address, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: change(address, {f"P{n}": {"exclude": True}}), range(10, 30)))
        change(address, {"P0": {"label": "b"}})
        data = recordmill.build("out", corrections="out/corrections.csv")
        change(address, {"P1": {"label": "c"}})
    assert (len(data["train+val"]), data["train+val"]["P0"]["kind"]) == (280, 1)
    with serving("out") as address:
        assert len(ask(address, "corrections")) == 22
        (item,) = ask(address, "examples", count=9, where="name = 'P0'")["items"]
        assert (item["label"], item["sourceLabel"]) == ("b", "a")
        assert [it["label"] for it in ask(address, f"examples/{item['id']}/history")] == ["a", "b"]
        change(address, {"P0": {"label": ""}})
    assert recordmill.build("out")["train+val"]["P0"]["kind"] == 0
    recordmill.erase("out", "name = 'P1'", yes=True)
    assert "P1," not in Path("out/corrections.csv").read_text()


def test_it_edits_the_builds_file_unless_that_would_lose_a_column():
    write(".", {"fix.csv": "key,exclude\nP1,x\n", "notes.csv": "key,exclude,why\nP1,x,blurry\n"})
    for name, saved in ("fix.csv", "fix.csv"), ("notes.csv", "out/corrections.csv"):
        people(corrections=name)
        with serving("out") as address:
            change(address, {"P2": {"exclude": True}})
        assert Path(saved).read_text().split() == ["key,label,exclude", "P1,,true", "P2,,true"]
    write(".", {"notes.csv": "key,exclude,why\nP1,x,blurry\nP3,x,dark\n"})
    recordmill.build("out")
    with serving("out") as address:
        assert [it[0] for it in ask(address, "corrections")] == ["P1", "P2", "P3"]
    assert "blurry" in Path("notes.csv").read_text()
    with pytest.raises(UsageError, match="would lose something"), serving("out", "notes.csv"):
        pass


def test_the_sources_pixels_are_shown_only_while_they_are_the_same():
    photos()
    with serving("out") as address:
        (item,) = ask(address, "examples", count=9, search="copy")["items"]
        assert ask(address, f"examples/{item['flags'][0]['other_id']}")["key"] == "cat/0.jpg"
        stored, source = (f"examples/{item['id']}/{it}" for it in ("picture0", "source"))
        sizes = [Image.open(io.BytesIO(request(address, it)[1])).size for it in (stored, source)]
        assert sizes == [(16, 16), Image.open("in/cat/copy.jpg").size]
        write("in", {"cat/copy.jpg": copy_of(2)})
        assert request(address, source) == (204, b"")


def test_a_source_of_16_bits_is_shown():
    write("in", {"a/1.png": encoded(Image.fromarray(noise(9, 9).astype("uint16") * 99), "PNG")})
    recordmill.build(Images("in", channels=1), "out")
    with serving("out") as address:
        assert Image.open(io.BytesIO(request(address, "examples/0/source")[1])).size == (9, 9)


@pytest.mark.parametrize("function", [dict, lambda row: [row, row]])
def test_a_correction_names_the_row_that_a_function_was_given(function):
    write(".", {"t.csv": "ticket,x\n" + "".join(f"order#{n},{n}\n" for n in range(5))})
    recordmill.build(Table("t.csv", key="ticket"), "out", function=function)
    with serving("out") as address:
        items = ask(address, "examples", count=99)["items"]
    assert {(it["target"], *it["cells"]) for it in items} == {(f"order#{n}", n) for n in range(5)}


def test_the_command_prints_one_line_and_names_a_port_in_use(run):
    photos()
    command = [sys.executable, "-m", "recordmill", "view", "out", "--no-browser", "--split", "val"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            found = keys(process.stdout.readline().strip())
        finally:
            process.terminate()
    assert found == list(recordmill.open("out")["val"]["key"])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"--port {port}" in run("view", "out", "--port", port, status=2)[1]
