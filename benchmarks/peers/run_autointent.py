"""AutoIntent's lightest preset, on the last of the encoders. It makes its own validation split."""

from autointent import Dataset, Pipeline
from autointent.configs import HPOConfig, SentenceTransformerEmbeddingConfig
from files import JOB, prompt_of, seconds_left, texts_and_labels, write_answers

texts, labels = texts_and_labels("train", "validation")
classes, encoder = sorted(set(labels)), JOB.encoders[-1]
train = [
    {"utterance": text, "label": classes.index(label)}
    for text, label in zip(texts, labels, strict=True)
]
pipeline = Pipeline.from_preset("classic-light")
pipeline.set_config(
    SentenceTransformerEmbeddingConfig(
        model_name=encoder, default_prompt=prompt_of(encoder) or None, device="cpu"
    )
)
# The preset's search, with a limit for each of its two stages.
pipeline.set_config(HPOConfig(n_trials=20, n_startup_trials=10, timeout=seconds_left() / 2))
pipeline.fit(Dataset.from_dict({"train": train}))
found = pipeline.predict(texts_and_labels("test")[0])
write_answers("(none)" if number is None else classes[number] for number in found)
