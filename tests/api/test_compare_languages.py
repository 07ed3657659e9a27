"""`compare` chooses its encoders by the language of the texts."""

import csv
from itertools import product

import pytest

from gele_ray.cli.main import main
from gele_ray.data import labelled_texts
from gele_ray.data.corpus import load_corpus
from gele_ray.features.languages import Languages
from gele_ray.sweep.plan_text import language_lines


def sentences(things, verdicts, endings):
    parts = product(things.split("|"), enumerate(verdicts.split("|")), endings.split("|"))
    return [(f"{thing} {verdict} {end}".strip(), n % 2) for thing, (n, verdict), end in parts]


ENGLISH = sentences(
    "The parcel|My order|The new phone|This charger|The bag",
    "arrived very quickly|was already broken|works well|never came",
    "last week|and I told the shop|as my friend said",
)
SHORT_ENGLISH = sentences("card|wifi|video|hotel|pasta", "fine|bad|great|late", "|lol|:) 10/10")
GERMAN = sentences(
    "Das Paket|Meine Bestellung|Das neue Handy|Dieses Ladegerät|Die Tasche",
    "kam sehr schnell|war schon kaputt|funktioniert gut|kam nie an",
    "letzte Woche|und ich habe es gemeldet|wie mein Freund sagte",
)
INDONESIAN = sentences(
    "Barangnya|Pesanan saya|Makanan ini|Kamarnya|Tas itu",
    "bagus sekali|sudah rusak|sangat memuaskan|tidak sesuai",
    "kemarin|dan harganya murah|kata teman saya",
)
CHINESE = sentences(
    "这个包裹|我的订单|新手机|充电器|这个包", "很好|坏了|到得很快|没有到", "。|啊|呢"
)
NUMBERS = sentences("1|2|3|4|5", "10|20|30|40", "7|8|9")

# Whether each row is multilingual.
OF_ENGLISH = dict.fromkeys(["DBERT", "MiniLM", "E5", "MPNet", "E5-base"], False)
OF_OTHERS = {"DBERT": True, "MiniLM-multilingual": True}
BOTH = {**OF_ENGLISH, "MiniLM-multilingual": True, "DBERT-multilingual": True}


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    return str(path)


@pytest.mark.parametrize(
    ("rows", "cross", "encoders", "said"),
    [
        (ENGLISH, None, OF_ENGLISH, "English."),
        (SHORT_ENGLISH, None, OF_ENGLISH, "English."),
        (ENGLISH + GERMAN[:2], None, OF_ENGLISH, "English."),
        (NUMBERS, None, OF_ENGLISH, "not recognised."),
        (GERMAN, None, OF_OTHERS, "German. Multilingual: MiniLM-multilingual, "),
        (INDONESIAN, None, OF_OTHERS, "Indonesian"),
        (CHINESE, None, OF_OTHERS, "Chinese"),
        (ENGLISH + GERMAN[:20], None, BOTH, "% German"),
        (ENGLISH[:32] + GERMAN, None, {**OF_ENGLISH, **OF_OTHERS}, "% English"),
        (ENGLISH, GERMAN, BOTH, "English in train; German in cross."),
    ],
)
def test_the_rows_follow_the_language(tmp_path, monkeypatch, rows, cross, encoders, said):
    studies = []
    monkeypatch.setattr(
        "gele_ray.cli.sweep.sweep_and_show", lambda study, *_: studies.append(study) or 0
    )
    flags = ["--cross", write(tmp_path / "abroad.csv", cross)] if cross else []
    assert main(["compare", write(tmp_path / "t.csv", rows), *flags, "--dry-run"]) == 0
    models = {name: getattr(row, "model", row) for name, row in studies[0].models.items()}
    found = {name: model.encoder for name, model in models.items() if hasattr(model, "encoder")}
    assert {name.partition(":")[0]: "multilingual" in found[name] for name in found} == encoders
    corpus = load_corpus(studies[0].datasets[0], None, None, None)
    assert said in language_lines({"t": corpus}, models)[0]


def test_an_english_encoder_that_is_named_for_german_is_pointed_out(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("gele_ray.encoders.files.ModelFiles.found", lambda _: {})
    flags = ["--models", "E5", "--dry-run", "--out", str(tmp_path / "results")]
    assert main(["compare", write(tmp_path / "t.csv", GERMAN), *flags]) == 0
    assert "Language of t: German. Trained on English alone: E5." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("file", "language"),
    [
        ("field/germeval18/train.csv", "German"),
        ("field/youtube_spam/train.csv", "English"),
        ("field/tweet_emotion/test.csv", "English"),
        ("wild/trec/TREC.test", "English"),
    ],
)
def test_real_texts(real_data, file, language):
    corpus = load_corpus(labelled_texts(real_data / file), None, None, None)
    assert str(Languages.of(corpus)) == language
