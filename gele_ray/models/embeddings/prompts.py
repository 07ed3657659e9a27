"""The text that an encoder's makers put before a text that is to be classified."""

import re

from gele_ray.models.embeddings.library import EncoderFacts

TASK = "Classify the given text"  # for an encoder that follows an instruction

_INSTRUCTION = re.compile(r"Instruct: .*(\nQuery: ?)", re.DOTALL)
# Prompts that only the model cards give, by the model's name in lower case.
_BY_NAME = {
    r"(multilingual-)?e5-(small|base|large)(-v\d|-unsupervised)?": "query: ",
    r".*e5-.*instruct.*|gte-qwen.*instruct.*": f"Instruct: {TASK}\nQuery: ",
    r"qwen3-embedding.*": f"Instruct: {TASK}\nQuery:",
    r"nomic-embed-text.*|modernbert-embed-.*": "classification: ",
}
# The last part of a name or a path, or the name within a path into Hugging Face's cache.
_NAME = re.compile(r"(?:models--[^/]*--)?([^/]*)(?:/snapshots/[0-9a-f]{40})?$")


def prompt_of(facts: EncoderFacts, origin: str) -> str:
    """A prompt that is only for search queries is not used: its makers give other texts none."""
    prompts = {name.lower(): prompt for name, prompt in facts.prompts.items() if prompt}
    for name in (facts.default_prompt_name, "classification"):
        if name and name.lower() in prompts:
            return prompts[name.lower()]
    model_name = _NAME.findall(origin.replace("\\", "/").lower())[0]
    for pattern, prompt in _BY_NAME.items():
        if re.fullmatch(pattern, model_name):
            return prompt
    for prompt in prompts.values():
        if instruction := _INSTRUCTION.fullmatch(prompt):
            return f"Instruct: {TASK}{instruction[1]}"
    # An encoder that marks documents too has never seen a text without a prompt.
    marks_documents = prompts.keys() & {"document", "passage", "corpus"}
    return prompts.get("query", "") if marks_documents else ""
