import base64
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import hueproof

NAMES = {"flat": "<script>alert(1)<", "upright": '=$\\frac{$ "&\x07'}


def check_page(path):
    """It runs nothing and fetches nothing, and its figures are well-formed."""
    tags, parser, text = [], HTMLParser(), path.read_text()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(text)
    assert not {"script", "link", "iframe", "a"} & {tag for tag, _ in tags}
    images = [attributes for tag, attributes in tags if tag == "img"]
    assert images and all(image["src"].startswith("data:") and image["alt"] for image in images)
    figures = [ElementTree.fromstring(base64.b64decode(x)) for x in re.findall(r'svg\+xml;base64,([^"]+)', text)]
    return text, " ".join(part for figure in figures for part in figure.itertext())


def test_names_stay_text_in_every_page(by_shape, tiny, tmp_path):
    for old, new in NAMES.items():
        shutil.copytree(by_shape / old, tmp_path / "data" / new)
    run = hueproof.train(tmp_path / "data", tmp_path / "<b>run", **tiny)
    page, drawn = check_page(run.folder / "report.html")
    assert "&lt;b&gt;run" in page and "<script>alert" in drawn
    result = hueproof.audit(run.folder, tmp_path / "data", probes="all", steps=3, reference=run.folder)
    page, drawn = check_page(result.save(tmp_path / "audit"))
    assert "&lt;b&gt;run" in page and "<b>run" in drawn
    assert all("'" in step for step in result.next_steps)
