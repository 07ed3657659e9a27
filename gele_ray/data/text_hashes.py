"""Texts as hashes, which is all that finding their copies needs.

Results folders and exports hold such hashes, so the way they are made must never change.
"""

import zlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gele_ray.common.hashing import text_keys
from gele_ray.data.inspection import UNSPACED
from gele_ray.task.inputs import ONE_TEXT, Inputs

SCHEMA = pa.schema(
    {
        "spelling": pa.uint64(),  # of the text without its case, punctuation and spaces
        "words": pa.large_list(pa.uint32()),  # odd for a number, and even for any other word
    }
)
SECOND = [f"second_{name}" for name in SCHEMA.names]  # the same, of a pair's other side
VALUES = "values"  # the hash of the columns beside the text
HASHED_WORDS = 1000  # from a text's start
_CHUNK_TEXTS = 8192
_PUNCTUATION = r"[^\pL\pM\pN\p{So}\s]+"
_REPLY_MARKS = r"^((re|fwd?|aw|wg|rt)\s+)+"  # they leave at least one word


def text_hashes(texts: pa.ChunkedArray, inputs: Inputs = ONE_TEXT) -> pa.Table:
    """Returns a row of `SCHEMA` for each text, with `SECOND` and `VALUES` if it has those."""
    if not inputs.is_one_text:
        sides, values = zip(*map(inputs.parts, texts.to_pylist()), strict=True)
        first, *second = (text_hashes(pa.chunked_array([s])) for s in zip(*sides, strict=True))
        more = dict(zip(SECOND, second[0].columns, strict=True)) if second else {}
        more |= {VALUES: text_keys(map("\n".join, values))} if inputs.columns else {}
        return pa.table(dict(zip(SCHEMA.names, first.columns, strict=True)) | more)
    chunks = pa.table({"text": texts}).to_batches(_CHUNK_TEXTS)
    return pa.concat_tables([SCHEMA.empty_table(), *(_hashed(chunk["text"]) for chunk in chunks)])


def is_number(words: NDArray[np.uint32]) -> NDArray[np.bool_]:
    return np.asarray(words & 1 == 1)


def _hashed(texts: pa.Array) -> pa.Table:
    import polars as pl

    plain = _plain(texts)
    # Most spaces are plain ones, which a regular expression would be slow to remove.
    unspaced = pl.Series([text.replace(" ", "") for text in plain], dtype=pl.String)
    spellings = text_keys(unspaced.str.replace_all(r"\s+", "").to_list())
    unmarked = plain.str.replace(_REPLY_MARKS, "").to_arrow()
    lists = pc.utf8_split_whitespace(unmarked, max_splits=HASHED_WORDS)
    words = (lists := pc.list_slice(lists, 0, HASHED_WORDS)).flatten().dictionary_encode()
    hashes = np.array(
        [zlib.crc32(word.encode()) & ~1 | word.isdecimal() for word in words.dictionary.tolist()],
        dtype=np.uint32,
    )
    offsets = np.r_[0, lists.value_lengths().to_numpy().cumsum()].astype(np.int64)
    hashed = pa.LargeListArray.from_arrays(offsets, hashes[words.indices.to_numpy()])
    return pa.table([spellings, hashed], schema=SCHEMA)


def _plain(texts: pa.Array) -> Any:
    """The texts' words in lower case, as a polars series. A text without any stays as it is."""
    import polars as pl

    given = pl.Series(texts)
    plain = given.str.to_lowercase().str.replace_all(_PUNCTUATION, " ")
    plain = plain.str.replace_all(f"[{UNSPACED}]", " $0 ").str.strip_chars()
    return plain.zip_with(plain != "", given)
