"""The flame graph page, driven in Chromium."""

import html
import json
import random
import re

import pytest
from support.harness import program, run, sonde

MARKUP = ["</script><script>document.title='run'</script>", "<img src=x onerror=document.title='run'>", "<!--&amp"]

DRIVER = """<script>{
const frames = () => [...document.querySelectorAll(".frame")];
const frame = name => frames().find(box => box.textContent === name);
const percent = name => Math.round(parseFloat(frame(name).style.width));
const byId = id => document.getElementById(id);
const type = words => {
  byId("search").value = words;
  byId("search").dispatchEvent(new Event("input"));
  return [byId("matched").textContent, [...document.querySelectorAll(".match")].map(box => box.textContent)];
};
document.body.appendChild(document.createElement("output")).textContent = JSON.stringify((() => { %s })());
}</script>"""


def in_browser(page, steps):
    driven = page.with_name("driven.html")
    driven.write_text(page.read_text().replace("</body>", DRIVER % steps + "</body>"))
    quiet = "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"
    dom = run(
        *("chromium", "--headless", "--no-sandbox", "--disable-gpu", *quiet, "--window-size=1200,800"),
        *(f"--user-data-dir={page.parent / 'browser'}", "--dump-dom", driven.as_uri()),
        timeout_s=100,
    ).stdout
    return json.loads(html.unescape(re.search("<output>(.*)</output>", dom)[1]))


def test_a_profile_is_drawn_zoomed_and_searched(tmp_path):
    page = tmp_path / "cpu.html"
    sonde("profile", "--hz", 2999, "--flamegraph", page, "-c", f"{program('profile/split.c')} 0.3")
    assert not re.search(r"https?:|\bsrc=|\bhref=|url\(|@import", page.read_text())
    seen = in_browser(
        page,
        """const seen = {title: document.title, whole: percent("heavy"), search: type("^heavy$")};
           frame("medium").click();
           seen.zoomed = [percent("medium"), percent("main"), Boolean(frame("heavy"))];
           byId("reset").click();
           return {...seen, reset: percent("heavy"), unsound: type("(")[0]};""",
    )
    assert seen["title"].startswith("CPU profile of split")
    assert 55 < seen["whole"] == seen["reset"] < 85
    assert abs(float(seen["search"][0].split("%")[0]) - seen["whole"]) <= 1
    assert seen["search"][1] == ["heavy"]
    assert seen["zoomed"] == [100, 100, False]
    assert seen["unsound"].endswith("% matched")


def test_a_comparison_keeps_markup_as_text(tmp_path):
    shared = "".join(f"main;{name} 10\n" for name in MARKUP)
    (tmp_path / "<b>").write_text(f"{shared}main;grew 10\nmain;went 60\n")
    (tmp_path / "after").write_text(f"{shared}main;grew 70\n")
    sonde("diff", "<b>", "after", "--flamegraph", "change.html", cwd=tmp_path)
    seen = in_browser(
        tmp_path / "change.html",
        """const colour = name => getComputedStyle(frame(name)).backgroundColor.match(/\\d+/g).map(Number);
           const seen = {names: frames().map(box => box.textContent), grew: colour("grew")};
           byId("side").click();
           return {...seen, went: colour("went"), width: percent("went"), title: document.title,
                   elements: document.querySelectorAll("img, b").length};""",
    )
    assert sorted(seen["names"]) == sorted(["all", "main", "grew", *MARKUP])
    assert (seen["title"], seen["elements"], seen["width"]) == ("From <b> to after", 0, 60)
    assert seen["grew"][0] > seen["grew"][2] and seen["went"][0] < seen["went"][2]


def write_profile(path, stacks):
    """Each stack is a weight, and its frames from the outermost, as "kind:name"."""
    frames = lambda names: [dict(zip(("kind", "function"), name.split(":", 1))) for name in reversed(names)]
    rows = [{"samples": weight, "frames": frames(names)} for weight, *names in stacks]
    path.write_text(json.dumps({"format": "sonde-profile", "version": 1, "unit": "samples", "stacks": rows}))
    return path


def page_of(tmp_path, stacks):
    profile = write_profile(tmp_path / "profile.json", stacks)
    sonde("diff", profile, profile, "--flamegraph", tmp_path / "page.html")
    return tmp_path / "page.html"


def test_labels_keep_the_method_and_the_views_agree(tmp_path):
    package = "java:org.example.shop.orders.persistence.internal"
    serve, find = "java:Shop.serve", f"{package}.OrderRepository.findAll(int,String)"
    stacks = [
        (60, "native:start", serve, "native:stub", serve, "native:read", "kernel:vfs_read"),
        (12, "native:start", serve, find),
        (8, "native:start", find, "native:read"),
        (20, "native:collect"),
    ]
    seen = in_browser(
        page_of(tmp_path, stacks),
        """const row = top => frames().filter(box => box.style.top === `${20 * top}px`)
               .sort((a, b) => parseFloat(a.style.left) - parseFloat(b.style.left))
               .map(box => [box.title.match(/\\w+(?=$|\\()/g).pop(), Math.round(parseFloat(box.style.width))]);
           const table = () => [...byId("rows").rows].map(({cells}) => [cells[1], cells[3]].map(cell => parseInt(cell.textContent)));
           const shows = (box, word) => {
             const range = new Range(), at = box.textContent.indexOf(word), edges = box.getBoundingClientRect();
             range.setStart(box.firstChild, at);
             range.setEnd(box.firstChild, at + word.length);
             return range.getBoundingClientRect().left > edges.left && range.getBoundingClientRect().right < edges.right;
           };
           const seen = {labels: frames().filter(box => box.title.includes("findAll"))
                                         .map(box => [shows(box, "findAll"), shows(box, "org")])};
           byId("table").click();
           seen.table = table();
           byId("inverted").click();
           seen.inverted = [row(1), row(2)];
           byId("managed").click();
           seen.both = [row(1), row(2), table()];
           byId("inverted").click();
           return {...seen, hidden: [row(1), row(2)]};""",
    )
    assert seen["labels"] == [[True, False]] * 2
    assert seen["table"][:4] == [[60, 60], [20, 20], [12, 20], [8, 68]]
    assert sorted(seen["table"][4:]) == [[0, 60], [0, 72], [0, 80]]
    assert seen["inverted"] == [
        [["vfs_read", 60], ["collect", 20], ["findAll", 12], ["read", 8]],
        [["read", 60], ["serve", 12], ["findAll", 8]],
    ]
    assert seen["both"] == [[["serve", 60], ["findAll", 20]], [["serve", 60], ["serve", 12]], [[60, 72], [20, 20]]]
    assert seen["hidden"] == [[["serve", 72], ["findAll", 8]], [["serve", 60], ["findAll", 12]]]


@pytest.mark.long
@pytest.mark.timeout(600)
def test_every_view_of_100000_stacks(tmp_path):
    chance = random.Random(1)
    name = lambda depth: f"{('java', 'native')[depth % 2]}:a.b.C{depth}.m{chance.randrange(2 + depth // 3)}"
    stacks = [(1, *map(name, range(15)), f"java:Leaf.m{number % 4}") for number in range(100_000)]
    seen = in_browser(
        page_of(tmp_path, stacks),
        """const seen = [];
           for (const id of ["table", "inverted", "managed", "inverted"]) {
             byId(id).click();
             seen.push([frames().length, byId("rows").rows[0].cells[1].textContent, type("Leaf.m3")[0]]);
           }
           return seen;""",
    )
    assert all(10 < drawn < 20_000 and rest == ["25.0%", "25.0% matched"] for drawn, *rest in seen)
