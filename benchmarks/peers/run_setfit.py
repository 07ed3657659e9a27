"""SetFit on the first of the encoders. Its default, every pair of texts, would take days on these
sets, so the contrastive tuning stops after a fixed number of steps. The head sees every text."""

import tempfile

from datasets import Dataset
from files import ENCODERS, texts_and_labels, write_answers
from setfit import SetFitModel, Trainer, TrainingArguments

STEPS = 100  # of 16 pairs

texts, labels = texts_and_labels("train", "validation")
model = SetFitModel.from_pretrained(ENCODERS[0], device="cpu")
with tempfile.TemporaryDirectory() as scratch:
    arguments = TrainingArguments(
        output_dir=scratch, max_steps=STEPS, num_iterations=1, save_strategy="no", report_to="none"
    )
    rows = Dataset.from_dict({"text": texts, "label": labels})
    Trainer(model=model, args=arguments, train_dataset=rows).train()
write_answers(model.predict(texts_and_labels("test")[0]))
