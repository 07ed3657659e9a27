"""A focal loss whose three parts are ablated: gele-ray sweep examples/focal_loss.py"""

from torch import nn
from transformers import AutoModel

from gele_ray import Study, leave_one_out
from gele_ray.data import distant_cue
from gele_ray.models import from_torch

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


class MeanPooled(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.encoder = AutoModel.from_pretrained(ENCODER)
        self.head = nn.Linear(self.encoder.config.hidden_size, classes)

    def forward(self, input_ids, attention_mask):  # (texts, tokens) -> (texts, classes)
        states = self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        mask = attention_mask[:, :, None]
        return self.head((states * mask).sum(dim=1) / mask.sum(dim=1))


def focal(logits, labels, gamma=2.0, smoothing=0.1, class_weight=None):
    losses = nn.functional.cross_entropy(
        logits, labels, reduction="none", label_smoothing=smoothing
    )
    doubt = 1 - logits.softmax(dim=1).gather(1, labels[:, None])[:, 0]
    alpha = 1 if class_weight is None else class_weight[labels]
    return (alpha * doubt**gamma * losses).mean()


full = from_torch(
    MeanPooled, tokenizer=ENCODER, loss=focal, class_weight={"bad news": 2}, lr=1e-4, batch_size=16
)
study = Study(
    datasets=[distant_cue(1000)],  # or labelled_texts("tickets.csv"), with class_weight="balanced"
    models=leave_one_out(full, gamma=0, smoothing=0, class_weight=None),
    seeds=3,
)
