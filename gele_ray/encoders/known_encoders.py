"""The Hub names of the encoders that `compare` and the models' defaults use."""

DISTILBERT = "distilbert/distilbert-base-uncased"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
E5 = "intfloat/e5-small-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
E5_BASE = "intfloat/e5-base-v2"
MULTILINGUAL_DISTILBERT = "distilbert/distilbert-base-multilingual-cased"
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

ENGLISH_ONLY = (DISTILBERT, MINILM, E5, MPNET, E5_BASE)
MULTILINGUAL = (MULTILINGUAL_DISTILBERT, MULTILINGUAL_MINILM)
KNOWN_ENCODERS = (*ENGLISH_ONLY, *MULTILINGUAL)

# The benchmarks whose texts an encoder has seen, by its model card.
TRAINED_ON = {
    f"sentence-transformers/{name}": ("yahoo_answers",)
    for name in ("all-MiniLM-L6-v2", "all-MiniLM-L12-v2", "all-mpnet-base-v2")
}
