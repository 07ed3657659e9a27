"""Finding the encoding of files and class folders, and saying so."""

# ruff: noqa: RUF001 (Turkish has a dotless i)

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gele_ray import InputError
from gele_ray.data.readers import decoding
from gele_ray.data.readers.predictions import read_predictions
from gele_ray.data.readers.sheet import Reading
from gele_ray.data.source import read_source

TURKISH = [
    "Paketim üç gün geç ulaştı, kutusu ezilmişti.",
    "Çalışanlar çok yardımcı oldu, sağ olun.",
]
POLISH = ["Przesyłka dotarła późno, a pudełko było zgniecione.", "Obsługa była świetna, dziękuję."]
CZECH = ["Zásilka přišla pozdě a krabice byla poškozená.", "Příjemná obsluha, určitě doporučuji."]
RUSSIAN = ["Посылка пришла поздно, коробка была помята.", "Очень вежливые продавцы, спасибо."]
CHINESE = ["包裹晚到了三天，上面的盒子也压坏了。", "客服的态度非常好，下次还会再来购买。"]


def read(path, **reading):
    source = read_source(path, Reading(**reading))
    return source.rows["text"].to_pylist(), list(map(str, source.notes))


def write_folder(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.mark.parametrize(
    ("encoding", "texts"), [("cp1254", TURKISH), ("cp1250", POLISH), ("cp1250", CZECH)]
)
def test_a_code_page_is_found_and_named_unless_it_is_given(tmp_path, encoding, texts):
    path = tmp_path / "f.tsv"
    path.write_text(f"text\tlabel\n{texts[0]}\ta\n{texts[1]}\tb\n", encoding)
    found, (warning,) = read(path)
    assert found == texts and f"read as {encoding}; if wrongly, give --encoding" in warning
    assert read(path, encoding=encoding) == (texts, [])


def test_tiny_files_of_a_class_share_an_encoding_but_unicode_ones_keep_theirs(tmp_path):
    tiny = "sağ"
    assert decoding.find_encoding(tiny.encode("cp1254")) != "cp1254"
    texts = [*TURKISH, tiny, TURKISH[0], TURKISH[1], *RUSSIAN]
    names = ["a/1", "a/2", "a/3", "a/4", "a/5", "b/1", "b/2"]
    encodings = ["cp1254"] * 3 + ["utf-8", "utf-16"] + ["cp1251"] * 2
    write_folder(tmp_path, dict(zip(names, map(str.encode, texts, encodings), strict=True)))
    found, warnings = read(tmp_path)
    assert found == texts and len(warnings) == 2
    assert "(3 files) is not UTF-8. It was read as cp1254" in warnings[0]
    assert "(2 files) is not UTF-8. It was read as cp1251" in warnings[1]


def test_a_file_per_class_is_warned_of_unless_the_encoding_is_given(tmp_path):
    write_folder(tmp_path, {"a.txt": "\n".join(POLISH).encode("cp1250"), "b.txt": b"plain"})
    found, (warning,) = read(tmp_path)
    assert found == [*POLISH, "plain"] and "read as cp1250" in warning
    assert read(tmp_path, encoding="cp1250") == (found, [])


@pytest.mark.parametrize("last", ["a smile ~{<:Ky2;S{#,~} here", "\x1b[1mbold\x1b[0m", "café"])
def test_unicode_gets_no_warning_whatever_it_holds(tmp_path, last):
    (tmp_path / "f.tsv").write_text(f"text\tlabel\n{last}\ta\n", "utf-8")
    assert read(tmp_path / "f.tsv") == ([last], [])


@pytest.mark.parametrize("name", ["f.csv", "f.json"])
def test_beyond_the_bytes_looked_at_utf8_is_read_and_a_bad_byte_named(tmp_path, monkeypatch, name):
    monkeypatch.setattr(decoding, "DETECTION_BYTES", 1000)
    texts = [*["plain words"] * 1998, "un café"]
    rows = [json.dumps({"text": own, "label": "a"}, ensure_ascii=False) for own in texts]
    content = "[\n" + ",\n".join(rows) + "]"
    if name == "f.csv":
        content = "text,label\n" + "".join(f"{own},a\n" for own in texts)
    (tmp_path / name).write_text(content, "utf-8")
    assert read(tmp_path / name) == (texts, [])
    (tmp_path / name).write_text(content, "cp1252")
    with pytest.raises(InputError, match=r"line 2000: not utf-8 text.*--encoding"):
        read(tmp_path / name)


def table(texts, rows=40):
    lines = (f"{texts[n % len(texts)]} {n}\t{'ab'[n % 2]}\n" for n in range(rows))
    return "text\tlabel\n" + "".join(lines)


def damaged(content, encoding, damage):
    """Puts the bytes `damage` at the start of line 20."""
    start = len("".join(content.splitlines(keepends=True)[:19]).encode(encoding))
    return content.encode(encoding)[:start] + damage + content.encode(encoding)[start:]


@pytest.mark.parametrize("texts", [POLISH, RUSSIAN, CHINESE, ["un café", *["plain"] * 39]])
@pytest.mark.parametrize("damage", [b"\xe9", b"\x80", b"\xe2\x80"])
def test_a_damaged_byte_in_utf8_is_named_and_changes_no_encoding(tmp_path, texts, damage):
    (tmp_path / "f.tsv").write_bytes(damaged(table(texts), "utf-8", damage))
    with pytest.raises(InputError, match=r"f.tsv, line 20: not utf-8 text.*byte in '\ufffd"):
        read(tmp_path / "f.tsv")


@pytest.mark.parametrize("texts", [POLISH, CHINESE])
@pytest.mark.parametrize(
    ("encoding", "damage"), [("utf-16", b"\0\xd8"), ("utf-16", b"\xe9"), ("utf-32", b"\xe9")]
)
def test_a_damaged_byte_in_utf16_is_named(tmp_path, texts, encoding, damage):
    (tmp_path / "f.tsv").write_bytes(damaged(table(texts), encoding, damage))
    with pytest.raises(InputError, match=f"line 20: not {encoding} text"):
        read(tmp_path / "f.tsv")


def test_two_lost_bytes_in_utf16_do_not_swallow_the_rows_between_them(tmp_path):
    content = table(["late parcel"]).encode("utf-16")
    first, second = (content.index(f"parcel {n}\t".encode("utf-16-le")) for n in (18, 30))
    kept = content[:first] + content[first + 1 : second] + content[second + 1 :]
    (tmp_path / "f.tsv").write_bytes(kept)
    with pytest.raises(InputError, match="line 20: not utf-16 text, as a byte was lost"):
        read(tmp_path / "f.tsv")


def test_rows_in_two_encodings_are_refused_where_the_second_starts(tmp_path):
    lines = table(CZECH).splitlines(keepends=True)
    content = "".join(lines[:9]).encode() + "".join(lines[9:]).encode("cp1250")
    (tmp_path / "f.tsv").write_bytes(content)
    with pytest.raises(InputError, match="line 10: not utf-8"):
        read(tmp_path / "f.tsv")


def test_a_damaged_byte_is_named_in_an_archive_a_folder_and_parquet(tmp_path):
    content = damaged(table(POLISH), "utf-8", b"\xff")
    (tmp_path / "f.tsv.gz").write_bytes(gzip.compress(content))
    with pytest.raises(InputError, match=r"f\.tsv, line 20: not utf-8"):
        read(tmp_path / "f.tsv.gz")
    (folder := tmp_path / "classes").mkdir()
    for own, line in ((content, 20), (POLISH[0].encode() + b"\xff", 1)):
        write_folder(folder, {"a/1": POLISH[1].encode(), "b/1": own, "b/2": b"plain"})
        with pytest.raises(InputError, match=f"b/1, line {line}: not utf-8"):
            read(folder)
    texts = pa.array([b"sound", b"caf\xe9"]).view(pa.string())
    pq.write_table(pa.table({"text": texts, "label": ["a", "b"]}), tmp_path / "f.parquet")
    with pytest.raises(InputError, match="rows 1 to 2: a text is damaged"):
        read(tmp_path / "f.parquet")


def test_a_few_words_that_look_like_damaged_utf8_share_the_code_page_of_their_class(tmp_path):
    texts = [*CHINESE, "没 好"]
    assert decoding.find_encoding(texts[-1].encode("gbk")) == "utf-8"
    write_folder(tmp_path, {f"a/{n}": own.encode("gbk") for n, own in enumerate(texts)})
    assert read(tmp_path)[0] == texts


@pytest.mark.parametrize(("encoding", "warned"), [("cp1251", True), ("utf-8", False)])
def test_a_file_of_predictions_is_warned_of_too(tmp_path, capsys, encoding, warned):
    (tmp_path / "p.csv").write_text("label;other\n" + ";1\n".join([*RUSSIAN, ""]), encoding)
    assert read_predictions(tmp_path / "p.csv", ["label"], [])["label"].to_list() == RUSSIAN
    assert ("It was read as cp1251" in capsys.readouterr().err) == warned


def test_a_byte_order_mark_means_utf8_so_a_stray_byte_is_named(tmp_path):
    (tmp_path / "f.csv").write_bytes("text,label\nun café,a\n".encode("utf-8-sig") + b"caf\xe9,b\n")
    with pytest.raises(InputError, match="line 3: not utf-8"):
        read(tmp_path / "f.csv")


def test_a_benchmarks_bad_byte_gets_no_advice_of_a_flag_that_it_lacks(tmp_path):
    (tmp_path / "f.csv").write_bytes(b"one\ncaf\xe9\n")
    with pytest.raises(InputError, match=r"line 2: not utf-8 text\. .* published one again\.$"):
        list(decoding.published_lines(tmp_path / "f.csv", "utf-8"))
