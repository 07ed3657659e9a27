"""How fast each engine encodes on one core, and what one text costs through `load_model`.

python -m benchmarks.encoding FILE [--encoder NAME] [--texts 1000] [--export FOLDER]...

bf16 is timed only where the CPU has it. Every engine gives the four layers' means too.
"""

import argparse
import time
from statistics import median

import numpy as np

from gele_ray import load_model
from gele_ray.common.hardware import Hardware
from gele_ray.data import labelled_texts
from gele_ray.data.corpus import load_corpus
from gele_ray.encoders.known_encoders import MINILM
from gele_ray.encoders.outputs import VECTOR, Output
from gele_ray.encoders.sentence_network import TorchEngine, load_encoder
from gele_ray.encoders.sentences import facts_of
from gele_ray.models import Embeddings


def cpu_seconds(function, *arguments):
    began = time.process_time()
    found = function(*arguments)
    return time.process_time() - began, found


def compare_engines(encoder, texts):
    for download in Embeddings(encoder).source().downloads(None):
        download.fetch()
    own = Embeddings(encoder).located(None).resolved({}).featurizer()
    network = load_encoder(own.pinned.folder)
    engines = {
        "PyTorch": TorchEngine(network, own.prefix, own.max_length, Hardware()),
        "ONNX Runtime, float32": own.engine(Hardware(bf16=False)),
    }
    if Hardware().gains_from_bf16(facts_of(own.pinned).width):
        engines["OpenVINO, bf16"] = own.engine(Hardware())
    first = None
    for name, engine in engines.items():
        engine.encode(texts[:32], [VECTOR])
        seconds, found = cpu_seconds(engine.encode, texts, [VECTOR, Output("means", 4)])
        unit = found[VECTOR] / np.linalg.norm(found[VECTOR], axis=1, keepdims=True)
        first = first or (seconds, unit)
        print(
            f"{name:22}{len(texts) / seconds:7.0f} texts/s, {first[0] / seconds:.2f} times "
            f"PyTorch's; least cosine {(unit * first[1]).sum(axis=1).min():.5f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--encoder", default=MINILM)
    parser.add_argument("--texts", type=int, default=1000)
    parser.add_argument("--export", action="append", default=[])
    args = parser.parse_args()
    train = load_corpus(labelled_texts(args.file), None, args.texts, None, None).splits["train"]
    texts = train.examples()["text"].to_pylist()
    compare_engines(args.encoder, texts)
    for folder in args.export:
        model = load_model(folder)
        each = median(cpu_seconds(model.predict, [text])[0] for text in texts[:200])
        print(f"{folder}: one text takes {1000 * each:.2f} ms of CPU time")


if __name__ == "__main__":
    main()
