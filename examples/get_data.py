"""Downloads the public data of the manual's examples, and writes it as CSV files in example-data/.

    python examples/get_data.py

phones, restaurants, films: Sentiment Labelled Sentences (Kotzias et al. 2015)
lounges: Skytrax reviews of airport lounges, collected by quankiquanki
pairs: SICK (Marelli et al. 2014), which is not for commercial use
emotions: GoEmotions (Demszky et al. 2020)
"""

from pathlib import Path
from urllib.request import urlretrieve
from zipfile import ZipFile

import polars as pl

FOLDER = Path("example-data")
UCI = "https://archive.ics.uci.edu/static/public/331"
GITHUB = "https://raw.githubusercontent.com"
GOEMOTIONS = f"{GITHUB}/google-research/google-research/master/goemotions/data"


def downloaded(url):
    path = FOLDER / "downloads" / url.rpartition("/")[2]
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial, _ = urlretrieve(url, path.with_suffix(".part"))
        Path(partial).rename(path)
    return path


def unquoted_table(source, **options):
    return pl.read_csv(source, separator="\t", quote_char=None, infer_schema=False, **options)


def sentences(name):
    with ZipFile(downloaded(f"{UCI}/sentiment+labelled+sentences.zip")) as archive:
        content = archive.read(f"sentiment labelled sentences/{name}_labelled.txt")
    rows = unquoted_table(content, has_header=False, new_columns=["text", "label"])
    return rows.with_columns(pl.col("label").replace({"0": "negative", "1": "positive"}))


def lounges():
    url = f"{GITHUB}/quankiquanki/skytrax-reviews-dataset/master/data/lounge.csv"
    rows = pl.read_csv(downloaded(url), infer_schema=False).select(
        text="content",
        label=pl.col("recommended").replace({"0": "no", "1": "yes"}),
        date="date",
        airline="airline_name",
        comfort=pl.col("comfort_rating").replace("0", None),  # 0 means not rated
        catering=pl.col("catering_rating").replace("0.0", None),
    )
    return rows.sort("date", "text")


def pairs():
    url = f"{GITHUB}/brmson/dataset-sts/master/data/sts/sick2014/SICK_train.txt"
    label = pl.col("entailment_judgment").str.to_lowercase()
    return unquoted_table(downloaded(url)).select(
        premise="sentence_A", hypothesis="sentence_B", label=label
    )


def emotions():
    names = downloaded(f"{GOEMOTIONS}/emotions.txt").read_text().split()
    columns = ["text", "label", "id"]
    rows = unquoted_table(
        downloaded(f"{GOEMOTIONS}/dev.tsv"), has_header=False, new_columns=columns
    )
    named = pl.element().cast(int).replace_strict(dict(enumerate(names)))
    return rows.select("text", pl.col("label").str.split(",").list.eval(named).list.join(","))


if __name__ == "__main__":
    tables = {
        "phones": sentences("amazon_cells"),
        "restaurants": sentences("yelp"),
        "films": sentences("imdb"),
        "lounges": lounges(),
        "pairs": pairs(),
        "emotions": emotions(),
    }
    for name, table in tables.items():
        table.write_csv(FOLDER / f"{name}.csv")
        print(f"Wrote {len(table):,} rows to {FOLDER / name}.csv.")
