import pytest

from hueproof import InputError
from hueproof.class_lists import read_class_list


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text, "utf-8", newline="")
    return read_class_list(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufeffno\r\nsea lion \r\n\r\n"),
        ("a.txt", "0 no\n1 sea lion"),
        ("a.txt", "2. sea lion\n1. no"),
        ("a.txt", "0:no\n1:sea lion"),
        ("a.txt", "no,0\nsea lion,1"),
        ("a.txt", "{0: 'no',\n 1: 'sea lion'}"),
        ("synset.txt", "n01440764 no\nn01443537 sea lion"),
        ("a.csv", "id,name\n1,sea lion\n0,no"),
        ("a.csv", "class\nno\nsea lion"),
        ("a.json", '["no", "sea lion"]'),
        ("a.json", '{"1": "sea lion", "0": "no"}'),
        ("a.json", '{"sea lion": 1, "no": 0}'),
        ("a.json", '{"0": ["n01440764", "no"], "1": ["n01443537", "sea lion"]}'),
        ("config.json", '{"depth": 3, "id2label": {"0": "no", "1": "sea lion"}}'),
        ("a.json", '{"categories": [{"id": 2, "name": "sea lion"}, {"id": 1, "name": "no"}]}'),
        ("data.yaml", "nc: 2\nnames: [no, sea lion]"),
        ("data.yaml", "names:\n  0: no\n  1: sea lion"),
    ],
)
def test_lists_as_tools_write_them(tmp_path, name, text):
    assert read(tmp_path, name, text).names == ("no", "sea lion")


@pytest.mark.parametrize(
    "names", [("10 cent", "20 cent"), ("0", "1"), ("tench, Tinca tinca", "goldfish"), ("1 euro", "1 cent")]
)
def test_names_are_not_taken_for_numbering(tmp_path, names):
    assert read(tmp_path, "a.txt", "\n".join(names)).names == names


def test_wordnet_ids_and_gaps(tmp_path):
    assert read(tmp_path, "a.txt", "background\nn01440764 tench\nn01443537").ids == ("", "n01440764", "n01443537")
    listed = read(tmp_path, "a.json", '{"1": "person", "3": "car"}')
    assert (listed.names, listed.first_number, listed.skipped) == (("person", "2", "car"), 1, {1})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "\n", "no class names"),
        ("a.txt", "0 cat\n0 dog", "the number 0 to 'cat' and to 'dog'"),
        ("a.json", '{"999999999": "cat"}', "a number from 0"),
        ("a.json", "[null]", "as text"),
        ("a.yaml", "names: [", "not valid YAML"),
    ],
)
def test_wrong_lists_are_named(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, name, text)
